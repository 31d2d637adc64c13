"""What a question about usage takes and gives."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from rest_framework import serializers

from apps.accounts.permissions import Actor
from apps.common.inputs import STRING, TIME, InputSerializer, ParsedField, moment, short_text, typed_field
from apps.usage.queries import DIMENSIONS, Amounts, Scope, widened
from controlplane.core.parsing import names, values
from controlplane.core.parsing.errors import FieldError, Invalid
from controlplane.core.parsing.units import DAY
from controlplane.core.policy.value_types import Duration

DEFAULT_DAYS = 30
_EARLIEST = datetime.fromtimestamp(0, UTC)


def _read_by(given: object) -> list[str]:
    return list(dict.fromkeys(values.choice(part, DIMENSIONS) for part in values.text(given).split(",")))


class UsageQuery(InputSerializer):
    by = ParsedField(_read_by, STRING, "Any of queue, app and user, with commas between; by default all three.")
    window = typed_field(Duration(instead_of_zero="leave it out"), f"How far back; by default {DEFAULT_DAYS}d.")
    since = ParsedField(moment, TIME, "In place of window.")
    until = ParsedField(moment, TIME, "By default now.")
    queue = ParsedField(names.queue, STRING, "Attempts in this queue or one below it.")
    app = ParsedField(names.app, STRING)
    user = ParsedField(short_text(250), STRING)


def read_query(actor: Actor, query: Mapping[str, str], now: datetime) -> tuple[list[str], Scope]:
    """What to group by, and the part of the usage that is asked for and that the actor may see."""
    given = UsageQuery.read({name: text for name, text in query.items() if text})
    if "since" in given and "window" in given:
        raise Invalid(FieldError("window", "Give window or since, not both."))
    until = given.get("until", now)
    back = min(given.get("window", DEFAULT_DAYS * DAY), (until - _EARLIEST).total_seconds())
    if (since := given.get("since", until - timedelta(seconds=back))) >= until:
        raise Invalid(FieldError("since", f"{since:%Y-%m-%d %H:%M} is not before {until:%Y-%m-%d %H:%M} UTC."))
    apps = actor.apps or None
    if "app" in given:
        apps = (given["app"],) if apps is None or given["app"] in apps else ()
    scope = Scope(actor.access(), *widened(since, until, now), given.get("queue", ""), apps, given.get("user", ""))
    return given.get("by", list(DIMENSIONS)), scope


def rounded(amounts: Amounts) -> dict[str, float]:
    return {name: round(amount, 3) for name, amount in amounts._asdict().items()}


class UsageAmountsSerializer(serializers.Serializer[Any]):
    attempts = serializers.IntegerField(help_text="Those that ended in the window.")
    failed_attempts = serializers.IntegerField(help_text="With those that were lost with their workers.")
    run_seconds = serializers.FloatField(help_text="With that of the attempts that still run.")
    cpu_seconds = serializers.FloatField(help_text="Of the attempts that have ended and reported it.")
    lost_seconds = serializers.FloatField(help_text="The run time of the failed attempts.")


class UsageRowSerializer(UsageAmountsSerializer):
    queue = serializers.CharField(required=False)
    app = serializers.CharField(required=False)
    user = serializers.CharField(required=False, allow_blank=True, help_text="Empty for Celery's messages.")


class UsageSerializer(serializers.Serializer[Any]):
    since = serializers.DateTimeField(help_text="The window, widened to whole hours.")
    until = serializers.DateTimeField()
    total = UsageAmountsSerializer()
    results = UsageRowSerializer(many=True, help_text="All rows, with the longest run time first.")
    warnings = serializers.ListField(
        child=serializers.CharField(), required=False, help_text="With no results, the names that do not exist."
    )
