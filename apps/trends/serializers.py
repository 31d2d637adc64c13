"""What a question about a queue's or an app's figures takes and gives."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from rest_framework import serializers

from apps.common.inputs import TIME, InputSerializer, ParsedField, moment, typed_field
from apps.common.slots import Window
from apps.trends.queries.changes import MOST
from apps.trends.queries.selection import LONGEST, Period
from controlplane.core.histograms import ERROR
from controlplane.core.parsing.errors import FieldError, Invalid
from controlplane.core.parsing.units import DAY
from controlplane.core.policy.value_types import Duration


class PeriodQuery(InputSerializer):
    window = typed_field(Duration(instead_of_zero="leave it out"), f"How far back; 24h, or up to {LONGEST.days}d.")
    since = ParsedField(moment, TIME, "In place of window.")
    until = ParsedField(moment, TIME, "By default now.")


def read_period(query: Mapping[str, str], now: datetime) -> Period:
    given = PeriodQuery.read({name: text for name, text in query.items() if text})
    if "since" in given and "window" in given:
        raise Invalid(FieldError("window", "Give window or since, not both."))
    until = min(now, given.get("until", now))
    seconds = (until - given["since"]).total_seconds() if "since" in given else given.get("window", DAY)
    field = "since" if "since" in given else "window"
    if seconds > LONGEST.total_seconds():
        raise Invalid(FieldError(field, f"That range is too long. Give one of up to {LONGEST.days} days."))
    if (since := until - timedelta(seconds=seconds)) >= until:
        raise Invalid(FieldError(field, f"{since:%Y-%m-%d %H:%M} is not before {until:%Y-%m-%d %H:%M} UTC."))
    return Period(Window(now - since, now), until)


class _Rounded(serializers.FloatField):
    def __init__(self, help_text: str = "") -> None:
        super().__init__(allow_null=True, help_text=help_text)

    def to_representation(self, value: float) -> Any:
        return round(value, 6)


class PercentilesSerializer(serializers.Serializer[Any]):
    p50 = _Rounded(f"In seconds, and within {ERROR:.0%} or 1 ms. Null if nothing was measured.")
    p95 = _Rounded()
    p99 = _Rounded()


class FiguresSerializer(serializers.Serializer[Any]):
    start = serializers.DateTimeField()
    succeeded = serializers.IntegerField(source="ended.succeeded", help_text="Of the attempts that ended.")
    retried = serializers.IntegerField(source="ended.retried", help_text="They failed, and a retry follows.")
    failed = serializers.IntegerField(source="ended.failed", help_text="They failed, and none follows.")
    failure_rate = _Rounded("The share that were retried or failed, from 0 to 1. Null if none ended.")
    tasks_waiting = _Rounded("On average. Null while no scheduler ran.")
    tasks_running = _Rounded()
    wait = PercentilesSerializer(help_text="From when a task was due until it was started.")
    run_time = PercentilesSerializer()


class MarkedChangeSerializer(serializers.Serializer[Any]):
    at = serializers.DateTimeField()
    kind = serializers.CharField(help_text="policy or version.")
    name = serializers.CharField(help_text="The policy's scope, or the app.")
    number = serializers.IntegerField(help_text="Of the revision or the version.")
    author = serializers.CharField()
    summary = serializers.CharField(allow_blank=True)


class StatsSerializer(serializers.Serializer[Any]):
    since = serializers.DateTimeField(help_text="The range, widened to whole minutes or hours.")
    until = serializers.DateTimeField()
    step_seconds = serializers.IntegerField(help_text="The first and the last step may be shorter.")
    demo_until = serializers.DateTimeField(allow_null=True, help_text="Figures before this are the demo's own.")
    total = FiguresSerializer()
    results = FiguresSerializer(many=True, help_text="Every step, the oldest first.")
    changes = MarkedChangeSerializer(many=True, help_text=f"The newest {MOST} policy edits and app versions.")
