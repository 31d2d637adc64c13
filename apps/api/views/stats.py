from typing import TypeVar

from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.views.base import NamedResource
from apps.catalog.models import App
from apps.queues.models import Queue
from apps.trends import services
from apps.trends.serializers import PeriodQuery, StatsSerializer

Row = TypeVar("Row", Queue, App)


class ResourceWithStats(NamedResource[Row]):
    @extend_schema(parameters=[PeriodQuery], responses=StatsSerializer)
    @action(detail=True)
    def stats(self, request: Request, name: str) -> Response:
        """Depth, wait, throughput, failure rate and run time over time. A queue's include the queues below it."""
        return Response(StatsSerializer(services.report(self.actor, self.get_object(), self.query)).data)
