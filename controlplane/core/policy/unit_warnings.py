"""Amounts that are valid, but were most likely meant in another unit.

They are judged as they are stored, so the warning stays for as long as the value does.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from controlplane.core.parsing.units import DAY, LONGEST, MINUTE, format_count, format_duration
from controlplane.core.policy.keys import KEYS, RULES
from controlplane.core.policy.rules import title
from controlplane.core.policy.value_types import Duration

_RETENTION, _LOG_LIMIT = "history.retention", "attempt.log_limit"
_WAITS = {name for name, key in KEYS.items() if isinstance(getattr(key.kind, "kind", key.kind), Duration)} - {
    _RETENTION
}
_LEAST_LOG = 1000
_LEAST_SIZE = 2**20
_MOST_CPUS = 499


def of_policy(values: Mapping[str, Any]) -> Iterator[str]:
    for name in filter(_WAITS.__contains__, values):
        yield from _as_milliseconds(name, values[name])
    for rule in values.get(RULES, ()):
        yield from _as_milliseconds(f'The delay of rule "{title(rule)}"', rule.get("delay"))
    if (kept := values.get(_RETENTION)) and _could_be_days(kept):
        months = kept / MINUTE if kept % MINUTE == 0 else 0
        yield (
            f"{_RETENTION} is {format_count(kept, 'second')}, so finished jobs and their logs are deleted "
            f"almost at once. A bare number is seconds; for {format_count(kept, 'day')}, give {kept:g}d."
            + (f" The unit m is minutes; for {format_count(months, 'month')}, give {months * 30:g}d." if months else "")
        )
    if (limit := values.get(_LOG_LIMIT)) == 0:
        yield f"{_LOG_LIMIT} is 0, so no output is kept. For no limit, give null."
    elif limit and limit < _LEAST_LOG:
        yield (
            f"{_LOG_LIMIT} is {format_count(limit, 'byte')}, so almost no output is kept. "
            f"A bare number is bytes; you may mean {limit}KiB or {limit}MiB."
        )


def of_requires(requires: Mapping[str, Any], field: str = "requires") -> Iterator[str]:
    yield from of_size(f"{field}.memory", requires.get("memory", 0), "a program is killed when it uses more")
    if (cpus := requires.get("cpus", 0)) > _MOST_CPUS:
        yield f"{field}.cpus asks for {cpus:,g} whole cpus, not MHz or thousandths. For half a cpu, give 0.5."


def of_size(subject: str, count: int, effect: str) -> Iterator[str]:
    """Of memory or disk."""
    if 0 < count < _LEAST_SIZE:
        meant = f"{count}MiB or {count}GiB" if count <= 1024 else f"{count}MiB"
        yield f"{subject} is {format_count(count, 'byte')}, and {effect}. A bare number is bytes; you may mean {meant}."


def of_needs(requires: Mapping[str, Any], driver: Mapping[str, Any] | None) -> Iterator[str]:
    """Of what a job asks for its tasks, and for its driver."""
    yield from of_requires(requires)
    if driver:
        yield from of_requires(driver.get("requires", {}), "driver.requires")


def _could_be_days(seconds: float) -> bool:
    is_round_in_minutes = seconds >= 10 * MINUTE and seconds % (5 * MINUTE) == 0
    return seconds * DAY <= LONGEST and not is_round_in_minutes


def _as_milliseconds(subject: str, seconds: float | None) -> Iterator[str]:
    """Whoever means seconds picks 1800 or 3600. 500, 3000 and 60000 are round only as milliseconds."""
    if seconds and (seconds == 500 or seconds % 1000 == 0) and seconds % (30 * MINUTE):
        yield (
            f"{subject} is {format_count(seconds, 'second')} ({format_duration(seconds)}). "
            f"A bare number is seconds; for milliseconds, give {seconds:.0f}ms."
        )
