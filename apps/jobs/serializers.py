"""How jobs and their history read."""

from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from apps.jobs.models import Attempt, Dependency, Event, Job, State, Task
from controlplane.core.outcomes import Outcome
from controlplane.core.retry import Action


class ReasonSerializer(serializers.Serializer[Any]):
    code = serializers.CharField()
    message = serializers.CharField()


class DependencySerializer(serializers.ModelSerializer[Dependency]):
    job = serializers.IntegerField(source="parent_id")

    class Meta:
        model = Dependency
        fields = ("job", "on")


class JobSerializer(serializers.ModelSerializer[Job]):
    """Needs `statuses` in its context."""

    app = serializers.CharField(source="app_id")
    owner = serializers.CharField(allow_null=True)
    tags = serializers.ListField(child=serializers.CharField())
    depends_on = DependencySerializer(source="dependencies", many=True)
    reason = serializers.SerializerMethodField()
    next_attempt_at = serializers.SerializerMethodField()
    counts = serializers.SerializerMethodField()

    class Meta:
        model = Job
        fields = read_only_fields = (
            *("id", "kind", "app", "name", "state", "reason", "next_attempt_at", "counts", "queue", "priority"),
            *("params", "tags", "policy", "requires", "not_before", "depends_on", "owner"),
            *("created_at", "started_at", "ended_at"),
        )

    @extend_schema_field(ReasonSerializer)
    def get_reason(self, job: Job) -> Any:
        return self.context["statuses"][job.pk].reason._asdict()

    @extend_schema_field(serializers.DateTimeField(allow_null=True))
    def get_next_attempt_at(self, job: Job) -> Any:
        return self.context["statuses"][job.pk].next_attempt_at

    def get_counts(self, job: Job) -> dict[str, int]:
        return {state: job.counts.get(state, 0) for state in State.values}


class JobDetailSerializer(JobSerializer):
    """Needs `warnings` in its context too."""

    warnings = serializers.SerializerMethodField()

    class Meta(JobSerializer.Meta):
        fields = (*JobSerializer.Meta.fields, "warnings")  # type: ignore[assignment]

    def get_warnings(self, job: Job) -> list[str]:
        return list(self.context["warnings"])


class BulkReceiptSerializer(serializers.Serializer[Any]):
    ids = serializers.ListField(child=serializers.IntegerField())


class TaskSerializer(serializers.ModelSerializer[Task]):
    params = serializers.JSONField(source="job.params")
    attempts = serializers.IntegerField(source="attempt_count")

    class Meta:
        model = Task
        fields = read_only_fields = ("index", "state", "queue", "params", "attempts", "result")


class DecisionSerializer(serializers.Serializer[Any]):
    action = serializers.ChoiceField([action.value for action in Action])
    delay = serializers.FloatField()
    ceiling = serializers.FloatField(help_text="The longest that the delay could have been.")
    queue = serializers.CharField(help_text="Where the next attempt runs.")
    reason = serializers.CharField()
    rule = serializers.CharField(allow_null=True)
    policy = serializers.DictField(help_text="The values that the decision used.")


class _NullIfBlank(serializers.CharField):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_null=True, **options)

    def to_representation(self, value: str) -> Any:
        return value or None


class AttemptSerializer(serializers.ModelSerializer[Attempt]):
    job = serializers.IntegerField(source="job_id")
    outcome = _NullIfBlank(help_text=f"Null while it is live, then one of {', '.join(Outcome)}.")
    signal = _NullIfBlank()
    decision = DecisionSerializer(allow_null=True)

    class Meta:
        model = Attempt
        fields = read_only_fields = (
            *("id", "job", "task_index", "number", "worker", "host", "queue"),
            *("assigned_at", "started_at", "ready_at", "ended_at", "outcome", "exit_code", "signal", "detail"),
            *("peak_memory", "stdout_size", "stderr_size", "decision"),
        )


class EventSerializer(serializers.ModelSerializer[Event]):
    class Meta:
        model = Event
        fields = read_only_fields = ("at", "kind", "message", "data")
