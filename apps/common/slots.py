"""Roll-ups count by the minute, for recent hours, and by the hour."""

from datetime import UTC, datetime, timedelta

from controlplane.core.parsing.units import HOUR, MINUTE

SPANS = (MINUTE, HOUR)
MINUTES_KEPT = timedelta(hours=3)


def slot_of(moment: datetime, span: int) -> datetime:
    return moment - (moment - datetime.fromtimestamp(0, UTC)) % timedelta(seconds=span)


def span_for(length: timedelta) -> int:
    return MINUTE if length < MINUTES_KEPT else HOUR
