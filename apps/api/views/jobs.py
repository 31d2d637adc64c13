from collections.abc import Callable
from functools import partial
from typing import Any

from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from django.utils import timezone
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import mixins
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.permissions import Actor
from apps.api import long_poll, pagination
from apps.api.long_poll import LongPoll
from apps.api.views.base import IDEMPOTENCY_KEY, Resource
from apps.jobs.models import Attempt, BulkAction, Job
from apps.jobs.queries import counts, detail, logs, search, tasks
from apps.jobs.queries.calls import celery_calls
from apps.jobs.queries.cluster import load_cluster
from apps.jobs.queries.filters import FILTERS
from apps.jobs.queries.output import parts
from apps.jobs.queries.reasons import Explainer
from apps.jobs.serializers.attempts import AttemptSerializer
from apps.jobs.serializers.bulk_actions import BulkActionSerializer, BulkPreviewSerializer
from apps.jobs.serializers.inputs import (
    AttemptQuery,
    BulkActionInput,
    BulkInput,
    BulkPreviewInput,
    JobChangeInput,
    JobInput,
    JobRetryInput,
    LogQuery,
    RunInput,
    TaskQuery,
)
from apps.jobs.serializers.log_output import OutputQuery, OutputSerializer
from apps.jobs.serializers.outputs import (
    BulkReceiptSerializer,
    EventSerializer,
    JobDetailSerializer,
    JobSerializer,
    JobWithStatus,
    RetriedJobSerializer,
    TaskSerializer,
)
from apps.jobs.services import bulk_actions, bulk_selection, operations, retries, submission
from apps.monitoring.queries import unknown_names
from controlplane.core.parsing.errors import FieldError, Invalid
from controlplane.wire.messages import STREAMS

_BYTES, _TEXT = "application/octet-stream", "text/plain; charset=utf-8"
_LOG_HEADERS = [
    OpenApiParameter(name, kind, "header", description=meaning, response=[200])
    for name, kind, meaning in (
        ("X-Log-Next-Offset", int, "The offset that gives what follows."),
        ("X-Log-Size", int, "How many bytes the program has written to this stream."),
        ("X-Log-Complete", bool, "The attempt has ended, and nothing follows."),
    )
]
# Made once: building their fields takes longer than the rest of a request.
_BRIEF, _DETAILED = JobSerializer(), JobDetailSerializer()
_SUBMITTED = {200: JobDetailSerializer, 201: JobDetailSerializer}


class JobViewSet(Resource[Job]):
    """A job is one submission of an app."""

    queryset = Job.objects.none()
    serializer_class = JobDetailSerializer

    def get_queryset(self) -> QuerySet[Job]:
        return operations.visible_jobs(self.actor)

    @extend_schema(
        responses=JobSerializer(many=True),
        parameters=[
            *(OpenApiParameter(name, str, description=spec.meaning) for name, spec in FILTERS.items()),
            OpenApiParameter("q", str, description=search.MEANING),
        ],
    )
    def list(self, request: Request) -> Response:
        """Newest first."""
        now = timezone.now()
        whole_jobs = self.get_queryset().select_related("owner").prefetch_related("dependencies", "driver_definition")
        matching = search.find_jobs(whole_jobs, request.query_params, now, pagination.PARAMETERS)
        if (access := self.actor.access()).queues:
            matching = matching.filter(id__lte=counts.newest_id(access))
        paginator = pagination.NewestFirst()
        jobs: Any = paginator.paginate_queryset(matching, request)
        statuses, calls = Explainer(now, access=access).statuses(jobs), celery_calls(jobs)
        response = paginator.get_paginated_response(
            [_BRIEF.to_representation(JobWithStatus(job, statuses[job.pk], celery=calls.get(job.pk))) for job in jobs]
        )
        # Only then, so that a program that polls with a filter pays nothing for it.
        if not jobs and (unknown := unknown_names.in_job_query(self.actor, request.query_params, has_matches=False)):
            response.data["warnings"] = list(map(str, unknown))
        return response

    @extend_schema(parameters=[long_poll.PARAMETER])
    def retrieve(self, request: Request, id: str) -> Response:
        return self._job(int(id), long_poll.of(request))

    @extend_schema(request=JobInput, responses=_SUBMITTED, parameters=[IDEMPOTENCY_KEY, long_poll.PARAMETER])
    def create(self, request: Request) -> Response:
        """Answers after the commit."""
        return self._submit(submission.submit)

    @extend_schema(request=RunInput, responses=_SUBMITTED, parameters=[IDEMPOTENCY_KEY, long_poll.PARAMETER])
    @action(detail=False, methods=["post"])
    def run(self, request: Request) -> Response:
        """For admins: runs a command or a function with no app to register first."""
        return self._submit(submission.submit_command)

    @extend_schema(
        request=BulkInput, responses=dict.fromkeys((200, 201), BulkReceiptSerializer), parameters=[IDEMPOTENCY_KEY]
    )
    @action(detail=False, methods=["post"])
    def bulk(self, request: Request) -> Response:
        """Up to 10,000 jobs, all or nothing."""
        receipt = submission.submit_bulk(self.actor, self.body, request.headers.get(IDEMPOTENCY_KEY.name))
        return Response({"ids": receipt.ids, "warnings": receipt.warnings}, 201 if receipt.is_new else 200)

    @extend_schema(request=JobChangeInput)
    def partial_update(self, request: Request, id: str) -> Response:
        operations.change(self.actor, self.get_object(), self.body)
        return self._job(int(id))

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def cancel(self, request: Request, id: str) -> Response:
        """Ends the job at once; its programs get SIGTERM, then SIGKILL."""
        operations.cancel(self.actor, self.get_object())
        return self._job(int(id))

    @extend_schema(request=JobRetryInput, responses=RetriedJobSerializer)
    @action(detail=True, methods=["post"])
    def retry(self, request: Request, id: str) -> Response:
        """Reruns what did not succeed, with fresh budgets; the history stays."""
        of_dependants = retries.retry(self.actor, self.get_object(), self.body)
        response = self._job(int(id))
        if of_dependants:
            response.data["dependants"] = BulkActionSerializer(of_dependants).data
        return response

    @extend_schema(request=None)
    @action(detail=True, methods=["post"], url_path="use-latest")
    def use_latest(self, request: Request, id: str) -> Response:
        """Moves a job that waits to the latest version of its app."""
        operations.use_latest(self.actor, self.get_object())
        return self._job(int(id))

    @extend_schema(request=None)
    @action(detail=True, methods=["post"], url_path="run-now")
    def run_now(self, request: Request, id: str) -> Response:
        """Skips a backoff, a launch delay or `not_before`."""
        operations.run_now(self.actor, self.get_object())
        return self._job(int(id))

    @extend_schema(responses=TaskSerializer(many=True), parameters=[TaskQuery])
    @action(detail=True)
    def tasks(self, request: Request, id: str) -> Response:
        """By index, without the driver. A page is cut short where its results and parameters pass about 4 MiB."""
        job, query = self.get_object(), TaskQuery.read(self.query)
        start, states = query.get("start", 0), query.get("state", ())
        among = range(start, tasks.first_unfinished(job, start) if "until" in query else job.size)
        paginator = pagination.ByIndex()
        page = paginator.paginate(
            partial(tasks.window, job, states=states, among=among),
            partial(tasks.count_that_fit, job, states=states, among=among),
            request,
        )
        return paginator.get_paginated_response(TaskSerializer(page, many=True).data)

    @extend_schema(responses=AttemptSerializer(many=True), parameters=[AttemptQuery])
    @action(detail=True)
    def attempts(self, request: Request, id: str) -> Response:
        job, query = self.get_object(), AttemptQuery.read(self.query)
        rows = Attempt.objects.filter(task__job=job, task__index=query["task"]) if query else job.attempts.all()
        return self.page(rows.defer(None), AttemptSerializer)

    @extend_schema(responses=EventSerializer(many=True))
    @action(detail=True)
    def events(self, request: Request, id: str) -> Response:
        return self.page(self.get_object().events.all(), EventSerializer)

    def _submit(self, submit: Callable[[Actor, object, str | None], submission.Receipt]) -> Response:
        poll = long_poll.of(self.request)
        # With a job, the request has submitted it and waited for it already.
        response = self._job(poll.job, poll) if poll.job else self._submit_now(submit, poll)
        response["Location"] = f"/api/v1/jobs/{poll.job}/"
        return response

    def _submit_now(
        self, submit: Callable[[Actor, object, str | None], submission.Receipt], poll: LongPoll
    ) -> Response:
        # Afterwards the job may itself have taken the last slot. A request that waits needs no such explanation.
        before = None if poll.has_time else load_cluster(timezone.now())
        receipt = submit(self.actor, self.body, self.request.META.get("HTTP_IDEMPOTENCY_KEY"))
        poll.job = receipt.ids[0]
        if not receipt.is_new:
            return self._job(poll.job, poll)
        [draft], poll.status = receipt.drafts, 201
        if not draft.job.is_over and poll.hold(poll.job):
            return Response()
        status = Explainer(timezone.now(), before, self.actor.access()).of_new(
            draft.job, draft.tasks, draft.dependencies
        )
        shown = JobWithStatus(draft.job, status, resolver=receipt.resolver, dependencies=draft.dependencies)
        return Response(_DETAILED.to_representation(shown), 201)

    def _job(self, job_id: int, poll: LongPoll | None = None) -> Response:
        job = detail.find_job(job_id, access := self.actor.access())
        if poll and not job.is_over and poll.hold(job.pk):
            return Response()
        known: dict[str, Any] = {"owner": self.actor.user} if job.owner_id == self.actor.user.pk else {}
        if job.message_size:
            known["celery"] = celery_calls([job]).get(job.pk)
        if ended := detail.of_ended_single(job):
            shown = JobWithStatus(job, ended.status, only_task=ended.task, dependencies=ended.dependencies, **known)
        else:
            status = Explainer(timezone.now(), access=access).statuses([job])[job.pk]
            shown = JobWithStatus(job, status, **known)
        return Response(_DETAILED.to_representation(shown), poll.status if poll else 200)


class BulkActionViewSet(mixins.RetrieveModelMixin, Resource[BulkAction]):
    """Cancels, retries, hurries or moves to the latest version every job that matches a filter, each once."""

    queryset = BulkAction.objects.none()
    serializer_class = BulkActionSerializer

    def get_queryset(self) -> QuerySet[BulkAction]:
        return bulk_actions.visible_actions(self.actor)

    @extend_schema(request=BulkActionInput, responses={200: BulkActionSerializer})
    def create(self, request: Request) -> Response:
        """The first jobs are done before the answer. Until `finished_at` is set, the scheduler does the rest."""
        return self.answer(bulk_actions.start(self.actor, self.body))

    @extend_schema(request=BulkPreviewInput, responses=BulkPreviewSerializer)
    @action(detail=False, methods=["post"])
    def preview(self, request: Request) -> Response:
        """Counts the jobs that an action would reach, and changes nothing."""
        found = bulk_selection.preview(self.actor, self.body)
        unknown = unknown_names.in_job_query(self.actor, found.query, bool(found.count or found.left_alone))
        return Response(BulkPreviewSerializer(vars(found) | {"warnings": unknown}).data)


class AttemptViewSet(mixins.RetrieveModelMixin, Resource[Attempt]):
    """An attempt is one run of a task on one worker."""

    queryset = Attempt.objects.none()
    serializer_class = AttemptSerializer

    def get_queryset(self) -> QuerySet[Attempt]:
        return Attempt.objects.filter(self.actor.access().rows("job__queue", "job__app"))

    # Generated clients read the first type, and fail on text that is declared as binary.
    @extend_schema(parameters=[LogQuery, *_LOG_HEADERS], responses={(200, _BYTES, "text/plain"): OpenApiTypes.BINARY})
    @action(detail=True)
    def log(self, request: Request, id: str) -> StreamingHttpResponse:
        """The bytes that the program wrote. To follow it, pass X-Log-Next-Offset back until X-Log-Complete."""
        query = LogQuery.read(request.query_params.dict())
        if "offset" in query and "tail" in query:
            raise Invalid(FieldError("tail", "Give offset or tail, not both."))
        found = logs.excerpt(self.get_object(), query.pop("stream", "stdout"), timezone.now(), **query)
        headers = {
            "X-Log-Next-Offset": str(found.next_offset),
            "X-Log-Size": str(found.size),
            "X-Log-Complete": str(found.complete).lower(),
        }
        content_type = request.get_preferred_type([_TEXT, _BYTES]) or _TEXT
        return StreamingHttpResponse(found, content_type=content_type, headers=headers)

    @extend_schema(parameters=[OutputQuery], responses=OutputSerializer)
    @action(detail=True)
    def output(self, request: Request, id: str) -> Response:
        """Both streams, in the order in which they came. To follow them, pass `next` back until `complete`."""
        query = OutputQuery.read(request.query_params.dict())
        if "after" in query and "tail" in query:
            raise Invalid(FieldError("tail", "Give after or tail, not both."))
        streams = [query.pop("stream")] if "stream" in query else STREAMS
        return Response(OutputSerializer(parts.page(self.get_object(), streams, timezone.now(), **query)).data)
