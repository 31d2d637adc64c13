"""How often the 1st, 2nd, ... retry saved its task, and what the others cost."""

from dataclasses import dataclass, field
from datetime import datetime

from django.db.models import Sum

from apps.failures.queries.causes import count_failures
from apps.failures.queries.selection import Selection
from apps.history.models import RetryTally
from apps.history.queries import percent


@dataclass(slots=True)
class SuccessRate:
    """How many retries were tried, and how many of them succeeded."""

    tried: int = 0
    saved: int = 0

    @property
    def percent(self) -> int:
        return percent(self.saved, self.tried) or 0


@dataclass(slots=True)
class RetryRow:
    """The results of all 1st retries, or all 2nd ones, and so on."""

    retry: int
    in_place: SuccessRate = field(default_factory=SuccessRate)
    elsewhere: SuccessRate = field(default_factory=SuccessRate)
    wasted_run_time: float = 0


@dataclass(frozen=True, slots=True)
class Statistics:
    """One row for each retry number."""

    since: datetime
    failed_attempts: int
    retries: list[RetryRow]

    @property
    def wasted_run_time(self) -> float:
        return sum(row.wasted_run_time for row in self.retries)


def statistics(selection: Selection) -> Statistics:
    tallies = RetryTally.objects.filter(selection.condition(), selection.window.slots)
    sums = tallies.values_list("retry", "in_place").annotate(Sum("tried"), Sum("saved"), Sum("wasted"))
    rows: dict[int, RetryRow] = {}
    for number, in_place, tried, saved, wasted in sums.order_by("retry"):
        row = rows.setdefault(number, RetryRow(number))
        setattr(row, "in_place" if in_place else "elsewhere", SuccessRate(tried, saved))
        row.wasted_run_time += wasted
    return Statistics(selection.start, count_failures(selection), list(rows.values()))
