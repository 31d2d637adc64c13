"""Whether a worker, and not the app or the jobs, is what makes attempts fail."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import Enum
from fractions import Fraction
from typing import NamedTuple

from controlplane.core.fleet import Node
from controlplane.core.lanes import Lane
from controlplane.core.policy import Policy
from controlplane.core.units import DAY, say_count

_HEALTHY_SHARE = Fraction(4, 5)
_KEPT = 10


class Run(NamedTuple):
    """An attempt that has succeeded or failed."""

    worker: str
    job: int
    task: int
    attempt: int
    assigned_at: float
    failed: bool
    was_ahead: bool = False


class Finding(Enum):
    CLEAR = "clear"
    # The successes elsewhere all began before its failures, as they also would at the start of an outage.
    SUSPECT = "suspect"
    GUILTY = "guilty"


@dataclass(slots=True)
class Streak:
    """One worker's failures in a row, and how the app has fared elsewhere since the first."""

    first: Run
    latest: list[Run] = field(default_factory=list)
    failures: int = 0
    has_other_task: bool = False
    is_not_the_job: bool = False  # another job failed here too, or this one succeeded elsewhere
    succeeded: Counter[str] = field(default_factory=Counter)
    failed: Counter[str] = field(default_factory=Counter)
    witness_began_at: float = math.inf  # the first success elsewhere that began within the streak


class Record:
    """The streaks of one app."""

    def __init__(self) -> None:
        self.streaks: dict[str, Streak] = {}

    def note(self, run: Run) -> None:
        for worker, streak in self.streaks.items():
            if worker != run.worker:
                (streak.failed if run.failed else streak.succeeded)[run.worker] += 1
                if not run.failed:
                    streak.is_not_the_job |= run.job == streak.first.job
                    if run.assigned_at >= streak.first.assigned_at:
                        streak.witness_began_at = min(streak.witness_began_at, run.assigned_at)
        if not run.failed:
            self.streaks.pop(run.worker, None)
            return
        # Each worker comes to its batch in its own time: one may be at first attempts while another is at retries.
        if run.was_ahead:
            return
        streak = self.streaks.setdefault(run.worker, Streak(run))
        streak.failures, streak.latest = streak.failures + 1, [*streak.latest, run][-_KEPT:]
        streak.has_other_task |= run.task != streak.first.task
        streak.is_not_the_job |= run.job != streak.first.job

    def judge(self, worker: str, policy: Policy) -> Finding:
        streak = self.streaks.get(worker)
        if not (streak and policy["quarantine.enabled"] and self._is_long(streak, policy) and streak.is_not_the_job):
            return Finding.CLEAR
        succeeded, ended = self._elsewhere(streak, policy)
        if not succeeded or Fraction(succeeded, ended) < _HEALTHY_SHARE:
            return Finding.CLEAR
        if streak.witness_began_at == math.inf:
            return Finding.SUSPECT
        # A success that began after its last failure shows only that an outage may be over. Its next attempt tells.
        overlapped = streak.witness_began_at <= max(run.assigned_at for run in streak.latest)
        return Finding.GUILTY if overlapped else Finding.CLEAR

    def evidence(self, worker: str, policy: Policy) -> str:
        streak = self.streaks[worker]
        succeeded, ended = self._elsewhere(streak, policy)
        failed = f"Its last {say_count(streak.failures, 'attempt')} failed"
        return f"{failed}, while {succeeded:,} of {ended:,} succeeded elsewhere."

    def _is_long(self, streak: Streak, policy: Policy) -> bool:
        return streak.has_other_task and streak.failures >= policy["quarantine.failures"]

    def _elsewhere(self, streak: Streak, policy: Policy) -> tuple[int, int]:
        """Without the workers that only fail themselves, or two bad workers would be each other's alibi."""
        failed = sum(
            count
            for worker, count in streak.failed.items()
            if streak.succeeded[worker] or not (worker in self.streaks and self._is_long(self.streaks[worker], policy))
        )
        return streak.succeeded.total(), streak.succeeded.total() + failed


def may_hold(worker: str, lane: Lane, nodes: Sequence[Node], held: Collection[str], policy: Policy) -> bool:
    """Within the queue's share, and never the last that fits."""
    serving = {node.name for node in nodes if node.offer.serves(lane.queue)}
    most = math.floor(Fraction(str(policy["quarantine.max_fraction"])) * len(serving))
    others = [node for node in nodes if node.name != worker and not node.excuse and lane.app not in node.kept_from]
    return len(serving & {worker, *held}) <= most and any(node.could_run(lane) for node in others)


def cooldown(times: int, policy: Policy) -> float:
    """After it has been held this many times in a row."""
    first: float = policy["quarantine.cooldown"]
    return min(first * (1 << min(times - 1, 40)), max(first, DAY))
