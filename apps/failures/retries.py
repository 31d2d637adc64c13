"""How often the 1st, 2nd, ... retry saved its task, and what the others cost."""

from dataclasses import dataclass, field

from apps.failures.selection import Selection
from apps.jobs.models import Attempt, State
from controlplane.core.outcomes import FAILURES, Outcome

_MOST_READ = 50_000
LAST_ROW = 10


@dataclass(slots=True)
class Yield:
    tried: int = 0
    saved: int = 0

    @property
    def percent(self) -> int:
        return round(100 * self.saved / self.tried) if self.tried else 0


@dataclass(slots=True)
class Row:
    retry: int
    in_place: Yield = field(default_factory=Yield)
    elsewhere: Yield = field(default_factory=Yield)
    wasted_run_time: float = 0


@dataclass(frozen=True, slots=True)
class Statistics:
    retries: list[Row]
    sampled: bool

    @property
    def wasted_run_time(self) -> float:
        return sum(row.wasted_run_time for row in self.retries)


def statistics(selection: Selection) -> Statistics:
    ended = Attempt.objects.filter(
        selection.condition(),
        retry__isnull=False,
        ended_at__gte=selection.since,
        outcome__in=[*FAILURES, Outcome.SUCCEEDED],
    )
    columns = ("retry", "in_place", "outcome", "task__state", "started_at", "ended_at")
    latest = list(ended.order_by("-id").values_list(*columns)[:_MOST_READ])
    rows: dict[int, Row] = {}
    for retry, in_place, outcome, task_state, started_at, ended_at in latest:
        number = min(retry or 1, LAST_ROW)
        row = rows.setdefault(number, Row(number))
        place = row.in_place if in_place else row.elsewhere
        place.tried += 1
        place.saved += outcome == Outcome.SUCCEEDED
        if task_state == State.FAILED and started_at and ended_at:
            row.wasted_run_time += (ended_at - started_at).total_seconds()
    return Statistics([rows[number] for number in sorted(rows)], len(latest) == _MOST_READ)
