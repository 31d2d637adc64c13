from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.views.base import IDEMPOTENCY_KEY, NamedResource
from apps.schedules.models import Schedule
from apps.schedules.queries import visible_schedules, with_workflows
from apps.schedules.serializers import RunScheduleInput, ScheduleInput, ScheduleRunSerializer, ScheduleSerializer
from apps.schedules.services import by_hand, editing


class ScheduleViewSet(NamedResource[Schedule]):
    """A schedule submits its job, or starts its workflow, at each time that its cron expression names."""

    queryset = Schedule.objects.none()
    serializer_class = ScheduleSerializer

    def get_queryset(self) -> QuerySet[Schedule]:
        return with_workflows(visible_schedules(self.actor))

    @extend_schema(request=ScheduleInput)
    def create(self, request: Request) -> Response:
        return self.answer(editing.create_schedule(self.actor, self.body), 201)

    @extend_schema(request=ScheduleInput)
    def partial_update(self, request: Request, name: str) -> Response:
        return self.answer(editing.change_schedule(self.actor, name, self.body))

    def destroy(self, request: Request, name: str) -> Response:
        """Its jobs and runs stay."""
        editing.delete_schedule(self.actor, name)
        return Response(status=204)

    @extend_schema(
        request=RunScheduleInput,
        responses=dict.fromkeys((200, 201), ScheduleRunSerializer),
        parameters=[IDEMPOTENCY_KEY],
    )
    @action(detail=True, methods=["post"])
    def run(self, request: Request, name: str) -> Response:
        """Starts its job or workflow now, also while it is paused. Its next due time stays."""
        started = by_hand.run_schedule(self.actor, name, self.body, request.headers.get(IDEMPOTENCY_KEY.name))
        address = f"/api/v1/runs/{started.run}/" if started.run else f"/api/v1/jobs/{started.job}/"
        status = 201 if started.is_new else 200
        return Response(ScheduleRunSerializer(started).data, status, headers={"Location": address})
