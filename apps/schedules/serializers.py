from rest_framework import serializers

from apps.common.inputs import OBJECT, STRING, InputSerializer, ParsedField, typed_field
from apps.schedules.models import Schedule
from controlplane.core.cron.checks import read_cron
from controlplane.core.cron.times import read_zone
from controlplane.core.parsing import names, values
from controlplane.core.policy.value_types import Choice, Switch


class ScheduleInput(InputSerializer):
    name = ParsedField(names.schedule, STRING, required=True)
    cron = ParsedField(read_cron, STRING, "Five fields, six with seconds first, or such as @daily.", required=True)
    timezone = ParsedField(read_zone, STRING, "Such as Europe/Berlin; by default UTC.")
    job = ParsedField(values.mapping, OBJECT, "As for POST jobs/, without not_before and depends_on.", required=True)
    overlap = typed_field(Choice(*Schedule.Overlap.values), "If the last job is unfinished; by default skip.")
    enabled = typed_field(Switch())


class ScheduleSerializer(serializers.ModelSerializer[Schedule]):
    in_words = serializers.CharField()
    next_times = serializers.ListField(child=serializers.DateTimeField(), help_text="Also while it is paused.")
    summary = serializers.CharField(help_text="The words and the next times, in its own zone.")
    warnings = serializers.ListField(child=serializers.CharField())

    class Meta:
        model = Schedule
        fields = read_only_fields = (
            *("name", "cron", "timezone", "job", "overlap", "enabled"),
            *("in_words", "next_at", "last_at", "last_job", "last_note", "is_failing"),
            *("next_times", "summary", "warnings"),
        )
