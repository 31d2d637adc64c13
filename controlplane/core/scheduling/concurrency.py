"""Concurrency keys: which of the jobs that ask for a key may hold it."""

from collections.abc import Sequence
from typing import NamedTuple

from controlplane.core.parsing import names
from controlplane.core.policy.resolution import DEFAULTS, Policy

MAX_LIMIT = 1000


class Contender(NamedTuple):
    """A job that holds a key, or waits for it."""

    job: int
    priority: int
    limit: int
    has_started: bool = False

    @property
    def rank(self) -> tuple[int, int]:
        return -self.priority, self.job


class Handover(NamedTuple):
    granted: list[int]
    withdrawn: list[int]  # from holders that have never started, in favour of jobs that rank before them


def claim_on(key: str, queue: str) -> str:
    """What jobs contend for. Each top-level queue has its own keys, so that no team can block another."""
    return f"{names.lineage(queue)[0]}:{key}"


def hand_over(holders: Sequence[Contender], waiters: Sequence[Contender]) -> Handover:
    """No holder's limit is passed, and no job goes before one that ranks higher."""
    kept = {holder.job for holder in holders if holder.has_started}
    limit = min((holder.limit for holder in holders if holder.has_started), default=MAX_LIMIT)
    movable = [holder for holder in holders if not holder.has_started]
    for each in sorted([*movable, *waiters], key=lambda each: each.rank):
        if len(kept) >= (limit := min(limit, each.limit)):
            break
        kept.add(each.job)
    return Handover(
        [waiter.job for waiter in waiters if waiter.job in kept],
        [holder.job for holder in movable if holder.job not in kept],
    )


def is_exclusive(policy: Policy) -> bool:
    """For a job with a key. Unless a policy says otherwise, its program must not outlive its worker's lease."""
    name = "attempt.exclusive"
    return bool(policy[name]) or policy.sources[name] == DEFAULTS.sources[name]
