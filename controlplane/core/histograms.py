"""Durations counted in buckets of growing width, so that histograms can be added up and still give percentiles."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import accumulate

from controlplane.core.parsing.units import DAY, HOUR, MINUTE

ERROR = 0.02  # of a percentile, relative to the duration that it stands for
SHORTEST = 0.001  # up to this many seconds count as none

_GROWTH = (1 + ERROR) / (1 - ERROR)
_PER_LOG = 1 / math.log(_GROWTH)

Histogram = dict[int, int]  # counts by bucket


def bucket_of(seconds: float) -> int:
    return math.ceil(math.log(seconds / SHORTEST) * _PER_LOG) if seconds > SHORTEST else 0


def seconds_in(bucket: int) -> float:
    """The duration that is off by the same share from both ends of the bucket."""
    return SHORTEST * _GROWTH**bucket * (1 - ERROR) if bucket else 0.0


def packed(histogram: Mapping[int, int]) -> list[int]:
    """For storing: each bucket, followed by its count."""
    return [number for pair in sorted(histogram.items()) for number in pair]


def add_packed(histogram: Histogram, more: Sequence[int]) -> None:
    for bucket, count in zip(more[::2], more[1::2], strict=True):
        histogram[bucket] = histogram.get(bucket, 0) + count


def percentiles(histogram: Mapping[int, int], percents: Sequence[int]) -> list[float | None]:
    """For each, the shortest duration that this share of all do not exceed."""
    if not histogram:
        return [None] * len(percents)
    buckets = sorted(histogram)
    up_to = list(accumulate(map(histogram.__getitem__, buckets)))
    return [seconds_in(buckets[bisect_left(up_to, up_to[-1] * percent / 100)]) for percent in percents]


def format_estimate(seconds: float) -> str:
    """With two digits, since a percentile is known no better."""
    if seconds < 0.995:
        return f"{float(f'{seconds:.2g}') * 1000:.0f} ms"
    for size, name, limit in ((1, "s", 99.5), (MINUTE, "min", 99.5), (HOUR, "h", 48), (DAY, "d", math.inf)):
        if (amount := seconds / size) < limit:
            return f"{round(amount, 1 if amount < 10 else 0):g} {name}"
    raise AssertionError("the last unit has no limit")
