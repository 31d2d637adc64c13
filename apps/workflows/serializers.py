from functools import cached_property, partial
from typing import Any

from django.utils import timezone
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from apps.catalog.serializers import PARAMETERS
from apps.common.inputs import OBJECT, STRING, InputSerializer, ParsedField, short_text, typed_field
from apps.jobs.models import State as JobState
from apps.jobs.serializers.outputs import NullIfBlank, ReasonSerializer
from apps.workflows.models import Run, Step, Workflow
from apps.workflows.queries import reasons, results
from apps.workflows.queries.runs import archived_apps, warnings_of
from controlplane.core.commands.parameters import read_parameters
from controlplane.core.parsing import names, values
from controlplane.core.policy.value_types import Switch
from controlplane.core.workflows.conditions import On

_LINK = {
    "type": "object",
    "properties": {"step": STRING, "on": {"type": "string", "enum": [on.value for on in On]}},
    "required": ["step"],
}
_STEPS = {
    "type": "array",
    "items": {
        "type": "object",
        "description": "Also any field of POST jobs/. Values may hold references, such as {{steps.extract.result}}.",
        "properties": {
            "name": STRING,
            "app": STRING,
            "each": {"description": "A list, or a reference to one. The job is an array with a task for each item."},
            "after": {"type": "array", "items": {"oneOf": [STRING, _LINK]}},
        },
        "required": ["name", "app"],
        "additionalProperties": {},
    },
}


class WorkflowInput(InputSerializer):
    name = ParsedField(names.workflow, STRING, required=True)
    description = ParsedField(short_text(2000), STRING)
    parameters = ParsedField(read_parameters, PARAMETERS, "As an app's.")
    steps = ParsedField(values.sequence, _STEPS, "From 1 to 1,000.", required=True)


class StartRunInput(InputSerializer):
    params = ParsedField(values.mapping, OBJECT, "Values for the workflow's parameters.")


class RetryRunInput(InputSerializer):
    latest = typed_field(Switch(), "Use the latest versions of the apps, and the workflow's steps as they are now.")


def _several(read: Any, text: str) -> list[Any]:
    return [read(part) for part in text.split(",")]


class RunQuery(InputSerializer):
    workflow = ParsedField(partial(_several, names.workflow), STRING)
    schedule = ParsedField(partial(_several, names.schedule), STRING)
    state = ParsedField(partial(_several, partial(values.choice, choices=Run.State.values)), STRING)


class WorkflowSerializer(serializers.ModelSerializer[Workflow]):
    parameters = ParsedField(dict, PARAMETERS, required=True)
    steps = ParsedField(list, _STEPS, required=True)
    apps = serializers.ListField(child=serializers.CharField(), help_text="Those that its steps run.")
    warnings = serializers.SerializerMethodField()

    class Meta:
        model = Workflow
        fields = read_only_fields = (
            *("name", "description", "parameters", "steps"),
            *("apps", "warnings", "created_at", "updated_at"),
        )

    def get_warnings(self, workflow: Workflow) -> list[str]:
        return warnings_of(workflow, self._archived)

    @cached_property
    def _archived(self) -> set[str]:
        return archived_apps()


class LinkSerializer(serializers.Serializer[Any]):
    step = serializers.CharField()
    on = serializers.ChoiceField([on.value for on in On])


class StepSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    app = serializers.CharField()
    state = serializers.ChoiceField([*JobState.values, Step.State.SKIPPED.value])
    reason = ReasonSerializer()
    after = LinkSerializer(many=True, help_text="The steps that it follows, also those that it only refers to.")
    job = serializers.IntegerField(allow_null=True, help_text="Null until it is due, and if it is skipped.")
    result = serializers.JSONField(allow_null=True, help_text="Once it has ended. For an array, a list by task.")
    result_omitted = serializers.BooleanField(
        help_text="The results pass 4 MiB or 20,000 tasks, so read the job's; or retention has deleted the job."
    )
    started_at = serializers.DateTimeField(allow_null=True, help_text="When its job was submitted, or last retried.")
    ended_at = serializers.DateTimeField(allow_null=True)


class RunSerializer(serializers.ModelSerializer[Run]):
    owner = serializers.CharField(allow_null=True)
    schedule = NullIfBlank()
    reason = serializers.SerializerMethodField()
    counts = serializers.SerializerMethodField(help_text="Its steps by state. One whose job waits counts as running.")

    class Meta:
        model = Run
        fields = read_only_fields = (
            *("id", "workflow", "state", "reason", "counts", "params", "owner", "schedule", "scheduled_at"),
            *("retries", "created_at", "ended_at"),
        )

    @extend_schema_field(ReasonSerializer)
    def get_reason(self, run: Run) -> Any:
        return reasons.brief_reason(run)._asdict()

    def get_counts(self, run: Run) -> dict[str, int]:
        return {state: run.counts.get(state, 0) for state in Step.State.values}


class RunDetailSerializer(RunSerializer):
    stopping = serializers.BooleanField(read_only=True, help_text="It has ended, but not all of its programs.")
    steps = StepSerializer(many=True, read_only=True, source="described_steps")

    class Meta(RunSerializer.Meta):
        fields = (*RunSerializer.Meta.fields, "stopping", "steps")  # type: ignore[assignment]

    def to_representation(self, run: Run) -> dict[str, Any]:
        statuses = reasons.step_statuses(run, timezone.now())
        found = results.that_fit([each.job for each in statuses if each.job and each.step.end])
        return RunSerializer(run).data | {
            "reason": reasons.reason_of(run, statuses)._asdict(),
            "stopping": run.is_finished and any(each.job and each.job.is_stopping for each in statuses),
            "steps": StepSerializer([_described(each, found) for each in statuses], many=True).data,
        }


def _described(status: reasons.StepStatus, results_by_job: dict[int, list[Any]]) -> dict[str, Any]:
    step = status.step
    listed = results_by_job.get(step.job or 0)
    return {name: getattr(step, name) for name in ("name", "app", "job", "started_at", "ended_at")} | {
        "state": status.state,
        "reason": status.reason,
        "after": [{"step": name, "on": on} for name, on in sorted(step.after.items())],
        "result": listed[0] if listed and not step.is_array else listed,
        "result_omitted": bool(step.job and step.end and listed is None),
    }
