from django.db.models import Func, IntegerField, OuterRef, Subquery
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.viewsets import NamedResource
from apps.jobs.models import Attempt
from apps.workers import services
from apps.workers.models import Worker
from apps.workers.serializers import DrainInput, WorkerSerializer

_LIVE = Attempt.objects.filter(worker=OuterRef("name"), ended_at=None)


class WorkerViewSet(NamedResource[Worker]):
    """A worker appears here with its first heartbeat."""

    queryset = Worker.objects.annotate(
        running=Subquery(_LIVE.values(count=Func("id", function="COUNT", output_field=IntegerField())))
    )
    serializer_class = WorkerSerializer

    @extend_schema(request=DrainInput)
    @action(detail=True, methods=["post"])
    def drain(self, request: Request, name: str) -> Response:
        """It gets no more work until it is resumed. Nothing is killed unless a deadline is given."""
        services.drain(self.actor, self.get_object(), self.body)
        return self.answer(self.get_object())

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def resume(self, request: Request, name: str) -> Response:
        services.resume(self.actor, self.get_object())
        return self.answer(self.get_object())
