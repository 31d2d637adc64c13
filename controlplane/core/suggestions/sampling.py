"""Which part of a long history is read."""

from itertools import pairwise

from controlplane.core.parsing.units import DAY

WINDOW = 7 * DAY
FAILURES_READ = 1000
RUNS_READ = 1000
_STRETCHES = 64
_LONGEST = 20_000  # for one long range, PostgreSQL may walk the ids in place of an index of the workload


def stretches(first: int, last: int, share: float) -> list[tuple[int, int]]:
    """Evenly spaced ranges that hold this share of the ids from `first` to `last`, and end with the newest.

    The newest rows alone would be cheaper to read, but in a busy queue they all come from one outage.
    """
    count = last - first + 1
    if count <= _STRETCHES or (share >= 1 and count <= _LONGEST):
        return [(first, last)]
    width = max(1, round(count * share / _STRETCHES)) if share < 1 else count
    ends = [first - 1 + count * number // _STRETCHES for number in range(_STRETCHES + 1)]
    return [(max(before, end - width) + 1, end) for before, end in pairwise(ends)]


def covered(ranges: list[tuple[int, int]], first: int, last: int) -> float:
    return sum(end - start + 1 for start, end in ranges) / (last - first + 1)
