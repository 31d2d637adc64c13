from typing import Any

from django.db.models import QuerySet
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.views.stats import ResourceWithStats
from apps.configuration.services import queue_removal
from apps.jobs.queries.cluster import load_cluster
from apps.jobs.queries.demand import Load, queue_loads
from apps.queues import services
from apps.queues.models import Queue
from apps.queues.queries import add_inherited, visible_queues
from apps.queues.serializers import QueueInput, QueueSerializer


class QueueViewSet(ResourceWithStats[Queue]):
    """Queues form a tree by their dotted names."""

    queryset = Queue.objects.none()
    serializer_class = QueueSerializer

    def get_serializer(self, *shown: Any, **options: Any) -> Any:
        if queues := shown[0] if options.get("many") and shown else shown:
            add_inherited(queues)
        if queues and not self.actor.apps:
            now = timezone.now()
            loads = queue_loads(load_cluster(now).cluster, now).with_children
            for queue in queues:
                vars(queue).update(loads.get(queue.name, Load())._asdict())
        return super().get_serializer(*shown, **options)

    def get_queryset(self) -> QuerySet[Queue]:
        return visible_queues(self.actor).select_related("breaker")

    @extend_schema(request=QueueInput)
    def create(self, request: Request) -> Response:
        return self.answer(services.create_queue(self.actor, self.body), 201)

    @extend_schema(request=QueueInput)
    def partial_update(self, request: Request, name: str) -> Response:
        return self.answer(services.change_queue(self.actor, name, self.body))

    def destroy(self, request: Request, name: str) -> Response:
        """Only an empty queue that nothing names can be deleted."""
        queue_removal.delete_queue(self.actor, name)
        return Response(status=204)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"], url_path="close-breaker")
    def close_breaker(self, request: Request, name: str) -> Response:
        """Lets all work through at once, with no probe."""
        services.close_breaker(self.actor, self.get_object())
        return self.answer(self.get_object())
