from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.views.base import NamedResource
from apps.monitoring.queries import workers
from apps.workers import services
from apps.workers.models import Worker
from apps.workers.serializers import DrainInput, UnquarantineInput, WorkerSerializer


class WorkerViewSet(NamedResource[Worker]):
    """A worker appears here with its first heartbeat."""

    queryset = Worker.objects.none()
    serializer_class = WorkerSerializer

    def destroy(self, request: Request, name: str) -> Response:
        """Remove one that is offline or lost. Its attempts stay on record, and any that it still holds are lost."""
        services.remove(self.actor, self.get_object())
        return Response(status=204)

    def get_queryset(self) -> QuerySet[Worker]:
        return workers.visible_workers(self.actor.access())

    def get_object(self) -> Worker:
        return workers.as_seen([super().get_object()], self.actor.access())[0]

    def paginate_queryset(self, queryset: Any) -> list[Any]:
        return workers.as_seen(super().paginate_queryset(queryset) or (), self.actor.access())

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

    @extend_schema(request=UnquarantineInput)
    @action(detail=True, methods=["post"])
    def unquarantine(self, request: Request, name: str) -> Response:
        services.unquarantine(self.actor, self.get_object(), self.body)
        return self.answer(self.get_object())
