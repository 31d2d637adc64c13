"""Shares the time that attempts took among the hours and days in which they ran."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from controlplane.core.parsing.units import DAY, HOUR

KEYS = ("span", "slot", "queue", "app", "user")


class Spent(NamedTuple):
    """One ended attempt. Its times are Unix times."""

    account: tuple[str, ...]  # its queue, app and user, and any further keys
    start: float
    end: float
    cpu_seconds: float
    has_failed: bool
    is_wasted: bool


def roll_up(attempts: Iterable[Spent]) -> dict[tuple[object, ...], dict[str, float]]:
    """The amounts to add, by `KEYS`. An attempt is counted where it ended, and its CPU time is spread evenly."""
    hours: dict[tuple[int, tuple[str, ...]], dict[str, float]] = defaultdict(lambda: defaultdict(int))
    for each in attempts:
        start, last = min(each.start, each.end), int(each.end // HOUR)
        for hour in range(int(start // HOUR), last + 1):
            seconds, sums = min(each.end, (hour + 1) * HOUR) - max(start, hour * HOUR), hours[hour, each.account]
            sums["run_seconds"] += seconds
            sums["lost_seconds"] += seconds * each.is_wasted
            sums["cpu_seconds"] += each.cpu_seconds * (seconds / (each.end - start) if each.end > start else 1)
        hours[last, each.account]["attempts"] += 1
        hours[last, each.account]["failed_attempts"] += each.has_failed
    found: dict[tuple[object, ...], dict[str, float]] = defaultdict(lambda: defaultdict(int))
    for (hour, account), sums in hours.items():
        for span in (HOUR, DAY):
            row = found[span, datetime.fromtimestamp(hour * HOUR // span * span, UTC), *account]
            for name, amount in sums.items():
                row[name] += amount
    return found
