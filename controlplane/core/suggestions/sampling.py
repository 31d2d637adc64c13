"""Which part of a long history is read."""

from controlplane.core.parsing.units import DAY

WINDOW = 7 * DAY
FAILURES_READ = 1000
RUNS_READ = 1000
_STRETCHES = 64


def stretches(first: int, last: int, share: float) -> list[tuple[int, int]]:
    """Evenly spaced ranges that hold this share of the ids from `first` to `last`, and end with the newest.

    The newest rows alone would be cheaper to read, but in a busy queue they all come from one outage.
    """
    count = last - first + 1
    if share >= 1 or count <= _STRETCHES:
        return [(first, last)]
    width = max(1, round(count * share / _STRETCHES))
    ends = (first - 1 + count * number // _STRETCHES for number in range(1, _STRETCHES + 1))
    return [(end - min(width, count // _STRETCHES) + 1, end) for end in ends]


def covered(ranges: list[tuple[int, int]], first: int, last: int) -> float:
    return sum(end - start + 1 for start, end in ranges) / (last - first + 1)
