"""A queue's or an app's figures for each step of a period. The counts are those of the other pages."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from django.db.models import Sum

from apps.history.queries import OutcomeCounts, total
from apps.trends.models import Timing
from apps.trends.queries.depth import Depth
from apps.trends.queries.selection import Period, Subject
from controlplane.core.histograms import Histogram, add_packed, percentiles
from controlplane.core.parsing import names

_SUMS = [Sum(name) for name in OutcomeCounts._fields]


class Percentiles(NamedTuple):
    """In seconds; None if nothing was measured."""

    p50: float | None
    p95: float | None
    p99: float | None

    @classmethod
    def of(cls, histogram: Histogram) -> "Percentiles":
        return cls(*percentiles(histogram, (50, 95, 99)))


@dataclass
class Figures:
    """Those of one step, or of a whole period."""

    start: datetime
    ended: OutcomeCounts = field(default_factory=OutcomeCounts)
    waits: Histogram = field(default_factory=dict)
    run_times: Histogram = field(default_factory=dict)
    sums: Counter[str] = field(default_factory=Counter)

    @property
    def failure_rate(self) -> float | None:
        return self.ended.failures / sum(self.ended) if any(self.ended) else None

    @property
    def tasks_waiting(self) -> float | None:
        return self._average("waiting")

    @property
    def tasks_running(self) -> float | None:
        return self._average("running")

    def _average(self, name: str) -> float | None:
        """Unknown while no scheduler took samples."""
        return self.sums[name] / self.sums["samples"] if self.sums["samples"] else None

    @cached_property
    def wait(self) -> Percentiles:
        return Percentiles.of(self.waits)

    @cached_property
    def run_time(self) -> Percentiles:
        return Percentiles.of(self.run_times)


class Trend(NamedTuple):
    steps: list[Figures]
    total: Figures


def trend(subject: Subject, period: Period) -> Trend:
    steps, whole = [Figures(max(start, period.start)) for start in period.steps], Figures(period.start)
    for slot, *counts in subject.activity(period).values_list("slot").annotate(*_SUMS):
        for figures in (steps[period.position(slot)], whole):
            figures.ended = total([figures.ended, OutcomeCounts(*counts)])
    samples = Timing.objects.filter(period.widest_slots, of=Timing.Of.ALL, name="", job_queue="")
    for rows in (samples, subject.timings(period)):
        for row in rows.values("slot", "waits", "run_times", "samples", "waiting", "running"):
            step = steps[period.position(row["slot"])]
            add_packed(step.waits, row["waits"])
            add_packed(step.run_times, row["run_times"])
            for name in ("samples", "waiting", "running"):
                step.sums[name] += row[name]
    whole.sums = sum((step.sums for step in steps), Counter())
    whole.waits = sum((Counter(step.waits) for step in steps), Counter())
    whole.run_times = sum((Counter(step.run_times) for step in steps), Counter())
    return Trend(steps, whole)


class Part(NamedTuple):
    queue: str
    waiting: int
    running: int
    ended: OutcomeCounts


def parts(subject: Subject, period: Period, now: Depth) -> list[Part]:
    """The queues directly below a queue, or those of an app's jobs. The busiest come first."""

    def of(*queues: str) -> set[str]:
        if subject.kind == "app":
            return {queues[-1]}
        return {level for queue in queues for level in names.lineage(queue) if level.rpartition(".")[0] == subject.name}

    ended: dict[str, list[OutcomeCounts]] = defaultdict(list)
    for name, job_queue, *counts in subject.activity(period).values_list("name", "job_queue").annotate(*_SUMS):
        for queue in of(name, job_queue):
            ended[queue].append(OutcomeCounts(*counts))
    waiting: Counter[str] = Counter()
    running: Counter[str] = Counter()
    for sums, places in zip((waiting, running), now, strict=True):
        for place in filter(subject.includes, places):
            sums.update(dict.fromkeys(of(place.queue if subject.kind == "queue" else place.job_queue), places[place]))
    found = [Part(name, waiting[name], running[name], total(ended[name])) for name in {*ended, *waiting, *running}]
    return sorted(found, key=lambda part: (-sum(part.ended), -part.waiting, part.queue))
