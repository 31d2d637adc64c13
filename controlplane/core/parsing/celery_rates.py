"""Celery's way of writing a rate limit."""

from fractions import Fraction

from controlplane.core.parsing.errors import BadValue, quote
from controlplane.core.parsing.units import DAY, HOUR, MINUTE, Rate

_PERIODS = {"": 1, "s": 1, "m": MINUTE, "h": HOUR}
_MOST_STARTS = 10**6


def celery_rate(written: str | None) -> Rate | None:
    """The same rate in whole starts, so "0.5/s" is 1/2s. To Celery, 0 is no limit. The slowest is one a day."""
    count, _, unit = (written or "0").partition("/")
    try:
        starts, period = Fraction(float(count)), _PERIODS[unit]
    except (KeyError, ValueError, OverflowError):
        raise BadValue(f"{quote(written)} is not a rate limit that Celery reads. Give one such as 10/m.") from None
    if starts <= 0 or starts > _MOST_STARTS:
        return None
    starts = starts.limit_denominator(min(int(DAY / period), _MOST_STARTS // starts))
    return Rate(starts.numerator, starts.denominator * period) if starts else Rate(1, DAY)
