"""How long to wait after the nth failure."""

from bisect import bisect_left

from controlplane.core.parsing.units import LONGEST
from controlplane.core.policy.resolution import Policy


def ceiling(policy: Policy, failures: int) -> float:
    """The longest wait after this many failures."""
    base: float = policy["backoff.base"]
    if not base:
        return 0
    if policy["backoff.curve"] == "fixed":
        growth = 1.0
    elif policy["backoff.curve"] == "linear":
        growth = failures
    else:
        try:
            growth = float(policy["backoff.factor"]) ** failures
        except OverflowError:
            return _cap(policy)
    return min(base * growth, _cap(policy))


def wait(policy: Policy, failures: int, draw: float) -> float:
    """The wait itself, for a `draw` that is uniform in [0, 1)."""
    share = {"full": draw, "equal": (1 + draw) / 2, "none": 1}[policy["backoff.jitter"]]
    return ceiling(policy, failures) * share


def total_ceiling(policy: Policy, retries: int) -> float:
    """The sum of the first `retries` ceilings, in closed form because there can be 10^12 of them."""
    cap, base, factor = _cap(policy), policy["backoff.base"], policy["backoff.factor"]
    uncapped = bisect_left(range(1, retries + 1), cap, key=lambda failures: ceiling(policy, failures))
    if not base:
        growth = 0.0
    elif policy["backoff.curve"] == "linear":
        growth = uncapped * (uncapped + 1) / 2
    elif policy["backoff.curve"] == "exponential" and factor > 1:
        growth = factor * (factor**uncapped - 1) / (factor - 1)
    else:
        growth = uncapped
    return float(base * growth + (retries - uncapped) * cap)


def _cap(policy: Policy) -> float:
    return LONGEST if policy["backoff.max"] is None else float(policy["backoff.max"])
