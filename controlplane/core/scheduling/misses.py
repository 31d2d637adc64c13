"""Scheduling backoff: when to stop trying a job that no worker can take."""

from dataclasses import dataclass

from controlplane.core.policy.resolution import Policy

MOST_LANES = 50  # that no worker can take; those beyond are parked
_MOST_JOBS = 500
_MOST_JOBS_IN_A_LANE = 100


@dataclass(frozen=True, slots=True)
class Misses:
    """How often a job could not be placed, and until when it is set aside."""

    count: int = 0
    backoff_since: float | None = None

    def backoff_until(self, policy: Policy) -> float | None:
        # From the start, not a stored end, so that an edited interval reaches a job that is already set aside.
        if self.backoff_since is None:
            return None
        return self.backoff_since + float(policy["scheduling_backoff.interval"])


def jobs_in_each(lanes: int) -> int:
    """For how many jobs at the front of each of these lanes misses are counted."""
    return min(_MOST_JOBS_IN_A_LANE, _MOST_JOBS // lanes)


def after_visit(misses: Misses, policy: Policy, now: float) -> Misses:
    """The state after a pass with a free slot came to a job that it cannot place."""
    if not policy["scheduling_backoff.enabled"]:
        return Misses()
    until = misses.backoff_until(policy)
    if until is not None and now < until:
        return misses
    if misses.count >= policy["scheduling_backoff.missed_threshold"]:
        return Misses(backoff_since=now)
    return Misses(misses.count + 1)
