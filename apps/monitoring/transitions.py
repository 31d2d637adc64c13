"""Writes the counters that Prometheus reads."""

from collections import defaultdict
from collections.abc import Iterable

from apps.common.counters import increment
from apps.jobs.models import Attempt
from apps.monitoring.models import PASS_BUCKETS, Total
from controlplane.core.failures.retry import FINAL


class Totals:
    """What the scheduler has counted since it last saved."""

    def __init__(self) -> None:
        self._amounts: dict[tuple[str, str, str], float] = defaultdict(float)

    def note(self, ended: Iterable[Attempt], set_aside_in: Iterable[str]) -> None:
        for attempt in ended:
            self._amounts["attempts", attempt.queue, attempt.outcome] += 1
            if (decision := attempt.decision) and decision["action"] not in FINAL:
                self._amounts["retries", attempt.queue, decision["action"]] += 1
                self._amounts["backoff_seconds", attempt.queue, ""] += decision["delay"]
        for queue in set_aside_in:
            self._amounts["scheduling_backoffs", queue, ""] += 1

    def note_pass(self, seconds: float) -> None:
        self._amounts["pass_seconds", "", ""] += seconds
        self._amounts["passes", "", str(next(bound for bound in PASS_BUCKETS if seconds <= bound))] += 1

    def save(self) -> None:
        amounts, self._amounts = self._amounts, defaultdict(float)
        increment(Total, ("metric", "queue", "label"), {key: {"value": value} for key, value in amounts.items()})
