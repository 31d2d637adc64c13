"""A schedule's due time as a value: {{scheduled_at}} and {{scheduled_date}} in the params of its workflow."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from controlplane.core.cron.times import after
from controlplane.core.parsing.errors import BadValue, quote

NAMES = ("scheduled_at", "scheduled_date")

# {{{{text}}}} stands for {{text}}. A path is matched too, so that one from a workflow's steps is not taken for text.
_PLACEHOLDER = re.compile(r"\{\{(?P<escaped>\{\{[^{}]*\}\})\}\}|\{\{ *(?P<name>[A-Za-z_][\w.]*) *\}\}")


def fill(value: Any, at: datetime, zone: str) -> Any:
    """In every text within a JSON value."""
    if isinstance(value, dict):
        return {name: fill(inner, at, zone) for name, inner in value.items()}
    if isinstance(value, list):
        return [fill(inner, at, zone) for inner in value]
    if not isinstance(value, str):
        return value
    known = {"scheduled_at": in_utc(at), "scheduled_date": at.astimezone(ZoneInfo(zone)).date().isoformat()}

    def replace(match: re.Match[str]) -> str:
        if match["name"] and match["name"] not in known:
            raise BadValue(
                f"{quote(match[0])} has no value. Give {{{{scheduled_at}}}} or {{{{scheduled_date}}}}, "
                "or double the braces to keep them as text."
            )
        return match["escaped"] or known[match["name"]]

    return _PLACEHOLDER.sub(replace, value)


def in_utc(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def unfilled_in_job(params: dict[str, Any]) -> Iterator[str]:
    for name, value in params.items():
        found = (match["name"] for match in _PLACEHOLDER.finditer(value if isinstance(value, str) else ""))
        if wanted := next(filter(NAMES.__contains__, found), None):
            yield (
                f"params.{name}: {{{{{wanted}}}}} is filled in only for a workflow. "
                "A job's program has its due time in MULLIGAN_SCHEDULED_AT."
            )


def read_past(typed: str, cron: str, zone: str, now: datetime) -> datetime:
    """A time with no offset is in the schedule's zone. A date is its first due time that day, or else midnight."""
    text, local = typed.strip().upper(), ZoneInfo(zone)
    try:
        given = datetime.fromisoformat(text)
    except ValueError:
        given = None
    if given is None or not 1970 < given.year < 9000:
        raise BadValue(f"{quote(typed)} is not a time. Give ISO 8601, such as 2030-01-31 or 2030-01-31T08:00:00Z.")
    at = given.replace(tzinfo=given.tzinfo or local, microsecond=0).astimezone(UTC)
    if _is_date(text):
        next_day = datetime.combine(given.date() + timedelta(days=1), time(), local)
        due = after(cron, zone, at - timedelta(seconds=1))
        at = due if due and due < next_day and due <= now else at
    if at > now + timedelta(minutes=1):  # the sender's clock may be ahead
        raise BadValue(f"{in_utc(at)} is in the future. Give a past time, or leave it out for now.")
    return at


def _is_date(text: str) -> bool:
    try:
        return bool(date.fromisoformat(text))
    except ValueError:
        return False
