"""Writes the counters that Prometheus reads."""

from collections import defaultdict
from collections.abc import Iterable

from apps.common.counters import increment
from apps.jobs.queries.summaries import Ended
from apps.monitoring.models import PASS_BUCKETS, Total
from controlplane.core.failures.counting import CountsAs


class Totals:
    """What the scheduler has counted since it last saved."""

    def __init__(self) -> None:
        self._amounts: dict[tuple[str, str, str], float] = defaultdict(float)

    def note(self, ended: Iterable[Ended], set_aside_in: Iterable[str]) -> None:
        for attempt in ended:
            self._amounts["attempts", attempt.queue, attempt.outcome] += 1
            self._note_result(attempt)
            if attempt.rerun:
                action, delay = attempt.rerun
                self._amounts["retries", attempt.queue, action] += 1
                self._amounts["backoff_seconds", attempt.queue, ""] += delay
        for queue in set_aside_in:
            self._amounts["scheduling_backoffs", queue, ""] += 1

    def note_recounts(self, before: Iterable[Ended], after: Iterable[Ended]) -> None:
        """A counter must not fall, so the retries that are taken back have one of their own."""
        for attempt in before:
            self._amounts["retries_withdrawn", attempt.job_queue, ""] += attempt.counts_as == CountsAs.RETRIED
        for attempt in after:
            self._note_result(attempt)

    def _note_result(self, attempt: Ended) -> None:
        if result := attempt.counts_as:
            self._amounts["results", attempt.job_queue, result.value] += 1

    def note_pass(self, seconds: float) -> None:
        self._amounts["pass_seconds", "", ""] += seconds
        self._amounts["passes", "", str(next(bound for bound in PASS_BUCKETS if seconds <= bound))] += 1

    def save(self) -> None:
        amounts, self._amounts = self._amounts, defaultdict(float)
        increment(Total, ("metric", "queue", "label"), {key: {"value": value} for key, value in amounts.items()})
