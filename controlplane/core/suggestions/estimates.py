"""Confidence bounds, for observations that come in groups and for many questions at once."""

from collections import defaultdict
from collections.abc import Iterable
from math import sqrt
from statistics import NormalDist

RISK = 0.05  # that chance alone passes any of the tests of one kind


def z_for(questions: int) -> float:
    """The standard errors that a one-sided bound needs when this many are asked (Bonferroni)."""
    return NormalDist().inv_cdf(1 - RISK / questions)


def most_after_none(trials: int, questions: int) -> float:
    """The highest rate that is consistent with no event in these independent trials."""
    return float(1 - (RISK / questions) ** (1 / trials)) if trials else 1


def wilson(rate: float, trials: float, z: float) -> tuple[float, float]:
    centre, scale = rate + z * z / (2 * trials), 1 + z * z / trials
    spread = z * sqrt(rate * (1 - rate) / trials + z * z / (4 * trials * trials))
    return max(0, (centre - spread) / scale), min(1, (centre + spread) / scale)


def grouped_error(terms: Iterable[tuple[int, float]]) -> float:
    """The standard error of a sum of (group, term), whose terms may depend on each other within a group."""
    sums: defaultdict[int, float] = defaultdict(float)
    for group, term in terms:
        sums[group] += term
    return sqrt(sum(total * total for total in sums.values()) * len(sums) / max(1, len(sums) - 1))


def effective_groups(sizes: Iterable[int]) -> float:
    """How many equal groups would say as much as these (Kish). One that dwarfs the others makes it about 1."""
    listed = list(sizes)
    return sum(listed) ** 2 / sum(size * size for size in listed) if any(listed) else 0
