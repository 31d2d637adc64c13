from django.db.models import QuerySet
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.api import pagination
from apps.api.views.base import Resource
from apps.failures import services
from apps.failures.models import Cause
from apps.failures.queries import causes, retries
from apps.failures.queries.selection import Selection, SelectionQuery
from apps.failures.serializers import CauseDetailSerializer, CauseSerializer, RetryStatisticsSerializer
from apps.jobs.serializers.bulk_actions import BulkActionSerializer
from apps.jobs.serializers.inputs import RetryInput
from apps.monitoring.queries import unknown_names


class FailureViewSet(Resource[Cause]):
    """Failed attempts, grouped by app, outcome, exit code and last error line."""

    queryset = Cause.objects.none()
    serializer_class = CauseSerializer

    def get_queryset(self) -> QuerySet[Cause]:
        return causes.visible_causes(self.actor)

    @extend_schema(parameters=[SelectionQuery], responses=CauseSerializer(many=True))
    def list(self, request: Request) -> Response:
        """The most frequent causes, as one page of up to `page_size`."""
        found = causes.summaries(self._selection(), most=pagination.OldestFirst().get_page_size(request))
        page = {"next": None, "previous": None, "results": CauseSerializer(found, many=True).data}
        return Response(page | unknown_names.warnings_if_empty(self.actor, request.query_params, found))

    @extend_schema(parameters=[SelectionQuery], responses=CauseDetailSerializer)
    def retrieve(self, request: Request, id: str) -> Response:
        [summary] = causes.summaries(self._selection(), only=self.get_object())
        rule = causes.draft_rule(summary.cause, self.actor.access())
        return Response(CauseDetailSerializer(summary, context={"rule": rule}).data)

    @extend_schema(parameters=[SelectionQuery], request=RetryInput, responses=BulkActionSerializer)
    @action(detail=True, methods=["post"])
    def retry(self, request: Request, id: str) -> Response:
        """Retries the jobs in which a task failed for good of this cause, within the window."""
        started = services.retry(self.actor, self.get_object(), self._selection(), self.body)
        return Response(BulkActionSerializer(started).data)

    @extend_schema(parameters=[SelectionQuery], responses=RetryStatisticsSerializer, operation_id="retry_statistics")
    @action(detail=False, pagination_class=None)
    def retries(self, request: Request) -> Response:
        """How often the 1st, 2nd, ... retry saved its task."""
        return Response(RetryStatisticsSerializer(retries.statistics(self._selection())).data)

    def _selection(self) -> Selection:
        return Selection.read(self.actor, self.query, timezone.now())
