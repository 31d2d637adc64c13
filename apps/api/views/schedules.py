from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.views.base import NamedResource
from apps.schedules.models import Schedule
from apps.schedules.serializers import ScheduleInput, ScheduleSerializer
from apps.schedules.services import editing


class ScheduleViewSet(NamedResource[Schedule]):
    """A schedule submits its job at each time that its cron expression names."""

    queryset = Schedule.objects.none()
    serializer_class = ScheduleSerializer

    def get_queryset(self) -> QuerySet[Schedule]:
        return editing.visible_schedules(self.actor)

    @extend_schema(request=ScheduleInput)
    def create(self, request: Request) -> Response:
        return self.answer(editing.create_schedule(self.actor, self.body), 201)

    @extend_schema(request=ScheduleInput)
    def partial_update(self, request: Request, name: str) -> Response:
        return self.answer(editing.change_schedule(self.actor, name, self.body))

    def destroy(self, request: Request, name: str) -> Response:
        """Its jobs stay."""
        editing.delete_schedule(self.actor, name)
        return Response(status=204)
