"""Output serializers for attempts and their decisions."""

from functools import cached_property
from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from apps.jobs.models import Attempt
from apps.jobs.queries.served import add_served
from apps.jobs.serializers.outputs import NullIfBlank, ProgressSerializer
from controlplane.core.failures.counting import CountsAs
from controlplane.core.failures.retry import Action
from controlplane.core.outcomes import Outcome


class DecisionSerializer(serializers.Serializer[Any]):
    action = serializers.ChoiceField([action.value for action in Action])
    delay = serializers.FloatField()
    ceiling = serializers.FloatField(help_text="The longest that the delay could have been.")
    queue = serializers.CharField(help_text="Where the next attempt runs.")
    reason = serializers.CharField()
    rule = serializers.CharField(allow_null=True)
    policy = serializers.DictField(help_text="The values that the decision used.")
    matched_line = serializers.CharField(allow_null=True, help_text="The line of output that the rule matched.")
    waited = serializers.FloatField(
        allow_null=True, help_text="The wait that was served: the seconds until the next attempt started, if it has."
    )
    skipped = serializers.BooleanField(help_text="Whether run-now cut the delay short.")
    withdrawn = serializers.BooleanField(help_text="Whether the task ended before the next attempt could start.")


class ExceptionSerializer(serializers.Serializer[Any]):
    message = serializers.CharField(allow_blank=True)
    traceback = serializers.CharField(allow_blank=True)
    place = serializers.CharField(allow_blank=True, help_text="The innermost line of the app's own code.")

    def get_fields(self) -> dict[str, Any]:
        return {"class": serializers.CharField(help_text="With its module, unless built in.")} | super().get_fields()


class AttemptListSerializer(serializers.ListSerializer[Attempt]):
    def to_representation(self, data: Any) -> list[Any]:
        add_served(attempts := list(data))
        return super().to_representation(attempts)


class AttemptSerializer(serializers.ModelSerializer[Attempt]):
    job = serializers.IntegerField(source="job_id")
    task_index = serializers.IntegerField(help_text="-1 for the driver.")
    version = serializers.IntegerField(allow_null=True, help_text="Of the app that it ran.")
    outcome = NullIfBlank(help_text=f"Null while it is live, then one of {', '.join(Outcome)}.")
    signal = NullIfBlank()
    counts_as = serializers.ChoiceField(
        [result.value for result in CountsAs], allow_null=True, help_text="In charts and rates; null if it is left out."
    )
    decision = serializers.SerializerMethodField()
    exception = serializers.SerializerMethodField()
    progress = serializers.SerializerMethodField()

    class Meta:
        model = Attempt
        fields = read_only_fields = (
            *("id", "job", "task_index", "number", "generation", "worker", "host", "queue"),
            *("assigned_at", "started_at", "ready_at", "ended_at", "outcome", "exit_code", "signal", "detail"),
            *("memory", "peak_memory", "stdout_size", "stderr_size", "is_probe", "cause", "decision"),
            *("exception", "progress", "cpu_seconds", "version", "counts_as"),
        )
        list_serializer_class = AttemptListSerializer
        extra_kwargs = {"cpu_seconds": {"help_text": "With its children's. Null until its worker has reported it."}}

    @extend_schema_field(DecisionSerializer(allow_null=True))
    def get_decision(self, attempt: Attempt) -> Any:
        if not attempt.served:
            add_served([attempt])
        if not (served := attempt.served):
            return None
        found = {"waited": served.waited, "skipped": served.was_skipped, "withdrawn": served.is_withdrawn}
        return self._decisions.to_representation(attempt.decision | found)

    @cached_property
    def _decisions(self) -> DecisionSerializer:
        return DecisionSerializer()

    @extend_schema_field(ExceptionSerializer(allow_null=True))
    def get_exception(self, attempt: Attempt) -> Any:
        if not (found := attempt.raised):
            return None
        return {
            "class": found.classes[0],
            "message": found.message,
            "traceback": attempt.traceback,
            "place": found.place,
        }

    @extend_schema_field(ProgressSerializer(allow_null=True))
    def get_progress(self, attempt: Attempt) -> Any:
        return attempt.reached and attempt.reached._asdict()
