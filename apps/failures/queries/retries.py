"""How often the 1st, 2nd, ... retry saved its task, and what the others cost."""

from dataclasses import dataclass, field

from django.db.models import Sum

from apps.common.slots import slot_of
from apps.failures.queries.selection import Selection
from apps.history.models import RetryTally
from controlplane.core.parsing.units import HOUR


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

    @property
    def wasted_run_time(self) -> float:
        return sum(row.wasted_run_time for row in self.retries)


def statistics(selection: Selection) -> Statistics:
    tallies = RetryTally.objects.filter(selection.condition(), slot__gte=slot_of(selection.since, HOUR))
    sums = tallies.values_list("retry", "in_place").annotate(Sum("tried"), Sum("saved"), Sum("wasted"))
    rows: dict[int, Row] = {}
    for number, in_place, tried, saved, wasted in sums.order_by("retry"):
        row = rows.setdefault(number, Row(number))
        setattr(row, "in_place" if in_place else "elsewhere", Yield(tried, saved))
        row.wasted_run_time += wasted
    return Statistics(list(rows.values()))
