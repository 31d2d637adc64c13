"""Output serializers for jobs and their history."""

from typing import Any

from django.utils import timezone
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from apps.common.inputs import typed_field
from apps.jobs.models import Dependency, Event, Job, JobKind, State, Task
from apps.jobs.queries.calls import CeleryCall
from apps.jobs.queries.reasons import Status
from apps.jobs.queries.stats import meters
from apps.jobs.queries.warnings import warnings_of
from apps.jobs.serializers.bulk_actions import BulkActionSerializer
from apps.policies.queries import PolicyResolver
from controlplane.core.policy.value_types import Portion


class NullIfBlank(serializers.CharField):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_null=True, **options)

    def to_representation(self, value: str) -> Any:
        return value or None


class ReasonSerializer(serializers.Serializer[Any]):
    code = serializers.CharField()
    message = serializers.CharField()


class ProgressSerializer(serializers.Serializer[Any]):
    done = serializers.FloatField()
    total = serializers.FloatField(allow_null=True)
    message = serializers.CharField(allow_blank=True)


class DependencySerializer(serializers.ModelSerializer[Dependency]):
    job = serializers.IntegerField(source="parent_id")

    class Meta:
        model = Dependency
        fields = ("job", "on")


class ArraySerializer(serializers.Serializer[Any]):
    size = serializers.IntegerField()
    open = serializers.BooleanField(source="is_open", help_text="Its driver may still add tasks.")
    max_running = serializers.IntegerField(allow_null=True)
    tolerated_failures = typed_field(Portion(), required=True)


class ServiceSerializer(serializers.Serializer[Any]):
    replicas = serializers.IntegerField(source="size")


class GroupSerializer(serializers.Serializer[Any]):
    size = serializers.IntegerField()
    generation = serializers.IntegerField(source="group_state.generation", help_text="0 until it first has room.")
    replacements = serializers.IntegerField(source="group_state.replacements")
    restarts = serializers.IntegerField(source="group_state.restarts")


class ConcurrencySerializer(serializers.Serializer[Any]):
    key = serializers.CharField()
    limit = serializers.IntegerField()


class DriverSerializer(serializers.Serializer[Any]):
    app = serializers.CharField(source="driver.app")
    version = serializers.IntegerField(source="driver_definition.number", allow_null=True)
    params = serializers.DictField(source="driver.params")
    requires = serializers.DictField(source="driver.requires")
    state = serializers.ChoiceField(State.values, source="driver_state")


class CelerySerializer(serializers.Serializer[Any]):
    id = serializers.CharField(allow_blank=True)
    parent_id = NullIfBlank(help_text="The id of the task that sent it.")
    root_id = NullIfBlank()
    args = serializers.CharField(allow_blank=True, help_text="Celery's argsrepr: text for display, which may be cut.")
    kwargs = serializers.CharField(allow_blank=True, help_text="Celery's kwargsrepr.")


class BudgetSerializer(serializers.Serializer[Any]):
    key = serializers.CharField()
    used = serializers.FloatField()
    limit = serializers.FloatField(allow_null=True)


class JobWithStatus:
    """A job and its status, for the output serializers."""

    only_task: Task | None = None  # of a single job, if it has been read already
    celery: CeleryCall | None = None

    def __init__(self, job: Job, status: Status, **known: Any) -> None:
        """What is `known` need not be read again."""
        self.job, self.status, self.resolver = job, status, PolicyResolver()
        vars(self).update(known)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.job, name)


class JobSerializer(serializers.ModelSerializer[Any]):
    app = serializers.CharField(source="app_id")
    version = serializers.IntegerField(allow_null=True, help_text="Of its app. Null for a job of jobs/run/.")
    owner = serializers.CharField(allow_null=True)
    schedule = NullIfBlank()
    run = serializers.IntegerField(allow_null=True, help_text="If it is a step of a workflow: the id of the run.")
    stopping = serializers.BooleanField(source="is_stopping", help_text="It has ended, but not all of its programs.")
    tags = serializers.ListField(child=serializers.CharField())
    depends_on = DependencySerializer(source="dependencies", many=True)
    reason = serializers.SerializerMethodField()
    next_attempt_at = serializers.SerializerMethodField()
    counts = serializers.SerializerMethodField()
    progress = serializers.SerializerMethodField()
    array = serializers.SerializerMethodField()
    service = serializers.SerializerMethodField()
    group = serializers.SerializerMethodField()
    driver = serializers.SerializerMethodField()
    concurrency = ConcurrencySerializer(allow_null=True)
    holds_key = serializers.BooleanField(help_text="Whether it holds its concurrency key now.")
    celery = CelerySerializer(allow_null=True, help_text="If it was made from a Celery message.")

    class Meta:
        model = Job
        fields = read_only_fields = (
            *("id", "kind", "app", "name", "state", "reason", "next_attempt_at", "counts", "queue", "priority"),
            *("params", "tags", "policy", "requires", "not_before", "depends_on", "owner", "schedule", "scheduled_at"),
            *("array", "group", "service", "driver", "created_at", "started_at", "ended_at", "stopping", "progress"),
            *("celery", "concurrency", "holds_key", "run", "version"),
        )

    @extend_schema_field(ReasonSerializer)
    def get_reason(self, job: JobWithStatus) -> Any:
        return job.status.reason._asdict()

    @extend_schema_field(serializers.DateTimeField(allow_null=True))
    def get_next_attempt_at(self, job: JobWithStatus) -> Any:
        return job.status.next_attempt_at

    def get_counts(self, job: JobWithStatus) -> dict[str, int]:
        return {state: job.counts.get(state, 0) for state in State.values}

    @extend_schema_field(ProgressSerializer(allow_null=True))
    def get_progress(self, job: JobWithStatus) -> Any:
        return job.status.progress and job.status.progress._asdict()

    @extend_schema_field(ArraySerializer(allow_null=True))
    def get_array(self, job: JobWithStatus) -> Any:
        return ArraySerializer(job).data if job.kind == JobKind.ARRAY else None

    @extend_schema_field(ServiceSerializer(allow_null=True))
    def get_service(self, job: JobWithStatus) -> Any:
        return ServiceSerializer(job).data if job.kind == JobKind.SERVICE else None

    @extend_schema_field(GroupSerializer(allow_null=True))
    def get_group(self, job: JobWithStatus) -> Any:
        return GroupSerializer(job).data if job.kind == JobKind.GROUP else None

    @extend_schema_field(DriverSerializer(allow_null=True))
    def get_driver(self, job: JobWithStatus) -> Any:
        return DriverSerializer(job).data if job.driver else None


class JobDetailSerializer(JobSerializer):
    warnings = serializers.SerializerMethodField()
    budgets = serializers.SerializerMethodField()
    result = serializers.SerializerMethodField(help_text="Of a job of one task. For others, see its tasks.")
    driver_result = serializers.SerializerMethodField()
    peak_memory = serializers.IntegerField(allow_null=True, help_text="Of a job of many tasks: their highest.")

    class Meta(JobSerializer.Meta):
        fields = (*JobSerializer.Meta.fields, "warnings", "budgets", "result", "driver_result", "peak_memory")  # type: ignore[assignment]

    def get_warnings(self, job: JobWithStatus) -> list[str]:
        return warnings_of(job.job, job.resolver, job.only_task)

    @extend_schema_field(BudgetSerializer(many=True))
    def get_budgets(self, job: JobWithStatus) -> Any:
        return [meter._asdict() for meter in meters(job.job, job.resolver.for_job(job.job), timezone.now())]

    @extend_schema_field(serializers.JSONField(allow_null=True))
    def get_result(self, job: JobWithStatus) -> Any:
        if job.only_task:
            return job.only_task.result
        if job.size != 1 or not job.started_at:
            return None
        return next(iter(job.tasks.filter(index=0).values_list("result", flat=True)), None)

    @extend_schema_field(serializers.JSONField(allow_null=True))
    def get_driver_result(self, job: JobWithStatus) -> Any:
        return job.tasks.driver().values_list("result", flat=True).get() if job.driver else None


class BulkReceiptSerializer(serializers.Serializer[Any]):
    ids = serializers.ListField(child=serializers.IntegerField())
    warnings = serializers.ListField(child=serializers.CharField(), help_text="Each once, with the jobs that have it.")


class TaskSerializer(serializers.ModelSerializer[Task]):
    params = serializers.JSONField()
    attempts = serializers.IntegerField(source="attempt_count")
    result_error = serializers.CharField(required=False, help_text="Only if its result file was ignored: why.")

    class Meta:
        model = Task
        fields = read_only_fields = ("index", "state", "queue", "params", "attempts", "result", "result_error")

    def to_representation(self, task: Task) -> dict[str, Any]:
        shown = super().to_representation(task)
        if not task.result_error:
            del shown["result_error"]
        return shown


class EventSerializer(serializers.ModelSerializer[Event]):
    class Meta:
        model = Event
        fields = read_only_fields = ("at", "kind", "message", "data")


class RetriedJobSerializer(JobDetailSerializer):
    dependants = BulkActionSerializer(
        required=False, help_text="If asked for. Until its `finished_at` is set, the scheduler retries the rest."
    )

    class Meta(JobDetailSerializer.Meta):
        fields = (*JobDetailSerializer.Meta.fields, "dependants")  # type: ignore[assignment]
