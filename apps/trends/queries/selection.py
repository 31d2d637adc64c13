"""Whose figures are asked for, and over what time."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Literal

from django.db.models import Q, QuerySet

from apps.accounts.permissions import Access
from apps.common.slots import Window, slot_of
from apps.history.models import Activity
from apps.history.queries import of_queue
from apps.trends.models import Timing
from apps.trends.queries.depth import Place
from controlplane.core.parsing import names
from controlplane.core.parsing.units import DAY, HOUR, MINUTE

LONGEST = timedelta(days=31)
_STEPS = (MINUTE, 2 * MINUTE, HOUR, 2 * HOUR, 4 * HOUR, DAY)
_MOST_STEPS = 100


@dataclass(frozen=True)
class Period:
    """A window, which may be cut off before now. Both its ends are those of stored slots."""

    window: Window
    cut_at: datetime | None = None

    @property
    def start(self) -> datetime:
        return self.window.start

    @property
    def end(self) -> datetime:
        if self.cut_at is None:
            return self.window.now
        return min(self.window.now, self.cut_at + (self.start - self.cut_at) % timedelta(seconds=self.window.span))

    @property
    def is_live(self) -> bool:
        return self.end == self.window.now

    @property
    def slots(self) -> Q:
        return self.window.slots if self.is_live else self.window.slots & Q(slot__lt=self.end)

    @cached_property
    def step(self) -> int:
        enough = max(self.window.span, (self.end - self.start).total_seconds() / _MOST_STEPS)
        return next(step for step in _STEPS if step >= enough)

    @cached_property
    def steps(self) -> list[datetime]:
        """Their beginnings. The period may cover only part of the outer two."""
        first, step = slot_of(self.start, self.step), timedelta(seconds=self.step)
        last = self.end if self.is_live else self.end - timedelta(microseconds=1)
        return [first + step * position for position in range((last - first) // step + 1)]

    @property
    def widest_slots(self) -> Q:
        """For timings, which are slow to add up: whole days where the steps are days, and the hours around them."""
        if self.step < DAY:
            return self.slots
        inner = Q(slot__gte=self.steps[1], slot__lt=self.steps[-1])
        return (self.slots & ~inner) | (Q(span=DAY) & inner)

    def position(self, slot: datetime) -> int:
        """The scheduler's clock may be ahead."""
        return min(len(self.steps) - 1, (slot - self.steps[0]) // timedelta(seconds=self.step))


@dataclass(frozen=True, slots=True)
class Subject:
    """A queue with those below it, or an app, as far as one reader may see its jobs."""

    kind: Literal["queue", "app"]
    name: str
    access: Access

    @property
    def scope(self) -> str:
        return f"{self.kind}:{self.name}"

    def activity(self, period: Period) -> QuerySet[Activity]:
        own = of_queue(self.name, ran_in="name") if self.kind == "queue" else Q(name=self.name)
        return Activity.objects.filter(own, self._visible, period.slots, of=self.kind)

    def timings(self, period: Period) -> QuerySet[Timing]:
        rows = Timing.objects.filter(period.widest_slots, of=self.kind, name=self.name)
        if self.access.queues is None:
            return rows if self.kind == "queue" else rows.filter(job_queue="")
        return rows.filter(self._visible | Q(job_queue="") if self.kind == "queue" else self._visible)

    def includes(self, place: Place) -> bool:
        is_own = names.within(place.queue, self.name) if self.kind == "queue" else place.app == self.name
        return is_own and self.access.has_queue(place.job_queue)

    @property
    def _visible(self) -> Q:
        return self.access.rows("job_queue", app=None)
