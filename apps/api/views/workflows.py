from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.api import long_poll, pagination
from apps.api.long_poll import LongPoll
from apps.api.views.base import IDEMPOTENCY_KEY, NamedResource, Resource
from apps.common.lookups import find
from apps.configuration.services import workflow_removal
from apps.jobs.models import Job
from apps.workflows.models import Run, Workflow
from apps.workflows.queries.runs import visible_runs, visible_workflows
from apps.workflows.serializers import (
    RetryRunInput,
    RunDetailSerializer,
    RunQuery,
    RunSerializer,
    StartRunInput,
    WorkflowInput,
    WorkflowSerializer,
)
from apps.workflows.services import editing, runs
from controlplane.wire.ends import RunId


class WorkflowViewSet(NamedResource[Workflow]):
    """A workflow is a set of steps. Each is a job, which may follow other steps and use their results."""

    queryset = Workflow.objects.none()
    serializer_class = WorkflowSerializer

    def get_queryset(self) -> QuerySet[Workflow]:
        return visible_workflows(self.actor)

    @extend_schema(request=WorkflowInput)
    def create(self, request: Request) -> Response:
        return self.answer(editing.create_workflow(self.actor, self.body), 201)

    @extend_schema(request=WorkflowInput)
    def partial_update(self, request: Request, name: str) -> Response:
        """Runs that have started keep the steps that they have."""
        return self.answer(editing.change_workflow(self.actor, name, self.body))

    def destroy(self, request: Request, name: str) -> Response:
        """It is refused while a schedule starts it. Its runs stay, and go on."""
        workflow_removal.delete_workflow(self.actor, name)
        return Response(status=204)

    @extend_schema(responses=RunSerializer(many=True))
    @action(detail=True, pagination_class=pagination.NewestFirst)
    def runs(self, request: Request, name: str) -> Response:
        """Newest first."""
        own = visible_runs(self.actor).filter(workflow=self.get_object().name).select_related("owner")
        return self.page(own, RunSerializer, pagination.NewestFirst)

    @extend_schema(
        request=StartRunInput,
        responses=dict.fromkeys((200, 201), RunDetailSerializer),
        parameters=[IDEMPOTENCY_KEY, long_poll.PARAMETER],
    )
    @runs.mapping.post
    def start(self, request: Request, name: str) -> Response:
        """Starts a run."""
        poll = long_poll.of(request)
        if poll.run:  # the request has started it and waited for it already
            run = find(visible_runs(self.actor), id=poll.run)
        else:
            run, is_new = runs.start(self.actor, name, self.body, request.headers.get(IDEMPOTENCY_KEY.name))
            poll.run, poll.status = run.pk, 201 if is_new else 200
        response = _when_over(run, poll)
        response["Location"] = f"/api/v1/runs/{run.pk}/"
        return response


class RunViewSet(Resource[Run]):
    """A run is one execution of a workflow."""

    queryset = Run.objects.none()
    serializer_class = RunDetailSerializer

    def get_queryset(self) -> QuerySet[Run]:
        return visible_runs(self.actor).select_related("owner")

    @extend_schema(responses=RunSerializer(many=True), parameters=[RunQuery])
    def list(self, request: Request) -> Response:
        """Newest first. A filter takes several values with commas between them."""
        wanted = {f"{field}__in": given for field, given in RunQuery.read(self.query).items()}
        return self.page(self.get_queryset().filter(**wanted), RunSerializer, pagination.NewestFirst)

    @extend_schema(parameters=[long_poll.PARAMETER])
    def retrieve(self, request: Request, id: str) -> Response:
        return _when_over(self.get_object(), long_poll.of(request))

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def cancel(self, request: Request, id: str) -> Response:
        """Cancels its jobs, and starts no more steps."""
        runs.cancel(self.actor, self.get_object())
        return self.answer(self.get_object())

    @extend_schema(request=RetryRunInput)
    @action(detail=True, methods=["post"])
    def retry(self, request: Request, id: str) -> Response:
        """Reruns the steps that failed or were kept from running, and in an array only the failed tasks."""
        runs.retry(self.actor, self.get_object(), self.body)
        return self.answer(self.get_object())


def _when_over(run: Run, poll: LongPoll) -> Response:
    """A run that has ended is over once its jobs have stopped, so then the wait is for one of those."""
    if poll.has_time:
        stopping = Job.objects.filter(run=run.pk, is_stopping=True).values_list("id", flat=True)
        awaited = stopping.first() if run.is_finished else RunId(run.pk)
        if awaited and poll.hold(awaited):
            return Response()
    return Response(RunDetailSerializer(run).data, poll.status)
