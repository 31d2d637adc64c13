from typing import Any

from rest_framework import serializers

from apps.common.inputs import OBJECT, STRING, InputSerializer, ParsedField, short_text, typed_field
from apps.schedules.models import Schedule
from controlplane.core.cron.checks import read_cron
from controlplane.core.cron.times import read_zone
from controlplane.core.parsing import names, values
from controlplane.core.parsing.errors import FieldErrors
from controlplane.core.policy.value_types import Choice, Switch

_WORKFLOW = {"type": "object", "properties": {"name": STRING, "params": OBJECT}, "required": ["name"]}
_OVERLAP = Choice(*Schedule.Overlap.values)


def _read_workflow(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        return {"name": names.workflow(value), "params": {}}
    errors, found = FieldErrors(), dict[str, Any]()
    errors.only(value, ("name", "params"))
    if "name" not in value:
        errors.add("name", "This field is required.", "required")
    else:
        with errors.at("name"):
            found["name"] = names.workflow(value["name"])
    with errors.at("params"):
        found["params"] = values.mapping({} if value.get("params") is None else value["params"])
    errors.raise_any()
    return found


class ScheduleInput(InputSerializer):
    name = ParsedField(names.schedule, STRING, required=True)
    cron = ParsedField(read_cron, STRING, "Five fields, six with seconds first, or such as @daily.", required=True)
    timezone = ParsedField(read_zone, STRING, "Such as Europe/Berlin; by default UTC.")
    job = ParsedField(values.mapping, OBJECT, "As for POST jobs/, without not_before and depends_on.")
    workflow = ParsedField(
        _read_workflow,
        {"oneOf": [STRING, _WORKFLOW]},
        "In place of job. Its params may hold {{scheduled_at}} and {{scheduled_date}}.",
        allow_null=True,
    )
    overlap = typed_field(_OVERLAP, "If the last job or run is unfinished; by default skip.")
    enabled = typed_field(Switch())


class RunScheduleInput(InputSerializer):
    at = ParsedField(
        short_text(100),
        STRING,
        "A past time in ISO 8601, in the schedule's zone unless it has an offset. A date means that day's first due "
        "time. By default now.",
        allow_null=True,
    )
    overlap = typed_field(
        _OVERLAP,
        "If an earlier job or run is unfinished, skip answers 409. That is the default, unless the schedule has allow.",
        allow_null=True,
    )


class ScheduleRunSerializer(serializers.Serializer[Any]):
    schedule = serializers.CharField()
    scheduled_at = serializers.DateTimeField()
    job = serializers.IntegerField(allow_null=True)
    run = serializers.IntegerField(allow_null=True)


class ScheduleSerializer(serializers.ModelSerializer[Schedule]):
    workflow = ParsedField(
        dict, _WORKFLOW, "If it has one, job is empty.", source="definition.workflow", required=True, allow_null=True
    )
    in_words = serializers.CharField()
    next_times = serializers.ListField(child=serializers.DateTimeField(), help_text="Also while it is paused.")
    summary = serializers.CharField(help_text="The words and the next times, in its own zone.")
    warnings = serializers.ListField(child=serializers.CharField())

    class Meta:
        model = Schedule
        fields = read_only_fields = (
            *("name", "cron", "timezone", "job", "workflow", "overlap", "enabled"),
            *("in_words", "next_at", "last_at", "last_job", "last_run", "last_note", "is_failing"),
            *("next_times", "summary", "warnings"),
        )
