"""Roll-ups count by the minute, for recent hours, and by the hour. A window is made of their slots."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from django.db.models import Q

from controlplane.core.parsing.units import HOUR, MINUTE

SPANS = (MINUTE, HOUR)
MINUTES_KEPT = timedelta(hours=3)


def slot_of(moment: datetime, span: int) -> datetime:
    return moment - (moment - datetime.fromtimestamp(0, UTC)) % timedelta(seconds=span)


@dataclass(frozen=True, slots=True)
class Window:
    """The time that a figure covers. An attempt belongs to it if it ended at `start` or later.

    Roll-ups cannot divide a slot, so the window begins with a whole one, also where attempts are read one by one.
    """

    length: timedelta  # as it was asked for
    now: datetime

    @property
    def span(self) -> int:
        return MINUTE if self.length + timedelta(seconds=MINUTE) <= MINUTES_KEPT else HOUR

    @property
    def start(self) -> datetime:
        return slot_of(self.now - self.length, self.span)

    @property
    def slots(self) -> Q:
        """For roll-ups, which have a `span` and a `slot`."""
        return Q(span=self.span, slot__gte=self.start)

    @property
    def ends(self) -> Q:
        """For attempts."""
        return Q(ended_at__gte=self.start)

    def steps(self, step: int) -> list[datetime]:
        """The beginnings of a chart's columns, the oldest first. The window may cover only part of the outer two."""
        first = slot_of(self.start, step)
        count = (self.now - first) // timedelta(seconds=step) + 1
        return [first + timedelta(seconds=step * position) for position in range(count)]
