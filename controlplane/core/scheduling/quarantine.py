"""Whether a worker, and not the app or the jobs, is what makes attempts fail."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from enum import Enum
from fractions import Fraction
from typing import NamedTuple

from controlplane.core.parsing.units import DAY, format_count
from controlplane.core.policy.resolution import Policy
from controlplane.core.scheduling.fleet import Node
from controlplane.core.scheduling.lanes import Lane

_HEALTHY_SHARE = Fraction(4, 5)
_KEPT = 10
_FAR_LONGER = 10  # times as long as the slowest of the failures took
_LEAST_OUTLASTING = 1.0  # seconds
_LEAST_FOR_A_WITNESS = 5.0  # seconds; in an outage, a program may hang for a while before it fails


class EndedAttempt(NamedTuple):
    """An attempt that has succeeded or failed."""

    worker: str
    job: int
    task: int
    attempt: int
    assigned_at: float
    failed: bool
    was_ahead: bool = False
    took: float = 0


class LiveAttempt(NamedTuple):
    """An attempt that has not ended."""

    worker: str
    job: int
    assigned_at: float
    age: float
    has_started: bool = True


class Judgement(Enum):
    """What a worker's streak of failures says about it."""

    CLEAR = "clear"
    # Nothing elsewhere has gone well since its failures began, so this may yet be the start of an outage.
    SUSPECT = "suspect"
    # A success that began after its last failure shows only that an outage may be over. Its next attempt tells.
    UNTESTED = "untested"
    GUILTY = "guilty"


@dataclass(slots=True)
class Streak:
    """One worker's failures in a row, and how the app has fared elsewhere since the first."""

    first: EndedAttempt
    latest: list[EndedAttempt] = field(default_factory=list)
    failures: int = 0
    has_other_task: bool = False
    is_not_the_job: bool = False  # another job failed here too, or this one succeeded elsewhere
    succeeded: Counter[str] = field(default_factory=Counter)
    failed: Counter[str] = field(default_factory=Counter)
    witness_began_at: float = math.inf  # the first success elsewhere that began within the streak

    def is_outlasted_by(self, live: LiveAttempt, least: float = _LEAST_OUTLASTING) -> bool:
        return live.has_started and live.age >= max(least, _FAR_LONGER * max(run.took for run in self.latest))


class _Elsewhere(NamedTuple):
    succeeded: int
    failed: int
    running: list[LiveAttempt]


class AppStreaks:
    """The streaks of one app."""

    def __init__(self) -> None:
        self.streaks: dict[str, Streak] = {}

    def note(self, run: EndedAttempt) -> None:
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

    def note_live(self, live: Sequence[LiveAttempt]) -> None:
        """An attempt that began within its worker's streak, and has outlasted it, ends it as a success would."""
        for attempt in live:
            streak = self.streaks.get(attempt.worker)
            if streak and attempt.assigned_at >= streak.first.assigned_at and streak.is_outlasted_by(attempt):
                del self.streaks[attempt.worker]

    def is_long(self, worker: str, policy: Policy) -> bool:
        streak = self.streaks.get(worker)
        return bool(streak and streak.has_other_task and streak.failures >= policy["quarantine.failures"])

    def judge(
        self,
        worker: str,
        policy: Policy,
        live: Sequence[LiveAttempt] = (),
        has_room_elsewhere: Callable[[], bool] = lambda: True,
    ) -> Judgement:
        """`has_room_elsewhere` says whether another worker has room for what failed."""
        if not (policy["quarantine.enabled"] and self.is_long(worker, policy)):
            return Judgement.CLEAR
        streak, (succeeded, failed, running) = self.streaks[worker], self._elsewhere(worker, policy, live)
        well = succeeded + len(running)
        if not (well or streak.failed):  # it has had all the work, so another worker should try
            tasks = {run.task for run in streak.latest}
            is_varied = len(tasks) >= min(policy["quarantine.failures"], _KEPT)
            # For what may be one bad job, the app's other jobs must not be kept waiting.
            return (
                Judgement.SUSPECT if is_varied and (streak.is_not_the_job or has_room_elsewhere()) else Judgement.CLEAR
            )
        if not well or Fraction(well, well + failed) < _HEALTHY_SHARE:
            return Judgement.CLEAR
        lasting = [attempt for attempt in running if streak.is_outlasted_by(attempt, _LEAST_FOR_A_WITNESS)]
        if not (streak.is_not_the_job or any(attempt.job == streak.first.job for attempt in lasting)):
            return Judgement.SUSPECT if any(attempt.job == streak.first.job for attempt in running) else Judgement.CLEAR
        witnesses = [attempt.assigned_at for attempt in lasting if attempt.assigned_at >= streak.first.assigned_at]
        witness_began_at, proven = min([streak.witness_began_at, *witnesses]), succeeded + len(lasting)
        if witness_began_at == math.inf or Fraction(proven, proven + failed) < _HEALTHY_SHARE:
            return Judgement.SUSPECT
        overlapped = witness_began_at <= max(run.assigned_at for run in streak.latest)
        return Judgement.GUILTY if overlapped else Judgement.UNTESTED

    def evidence(self, worker: str, policy: Policy, live: Sequence[LiveAttempt] = ()) -> str:
        streak, (succeeded, failed, running) = self.streaks[worker], self._elsewhere(worker, policy, live)
        elsewhere = [f"{succeeded:,} of {succeeded + failed:,} succeeded"] if succeeded + failed else []
        if lasting := sum(map(streak.is_outlasted_by, running)):
            elsewhere.append(f"{lasting:,} ran far longer")
        said = " and ".join(elsewhere) or "none has ended"
        return f"Its last {format_count(streak.failures, 'attempt')} failed, while {said} elsewhere."

    def _elsewhere(self, worker: str, policy: Policy, live: Sequence[LiveAttempt]) -> _Elsewhere:
        """How the app fared elsewhere. Workers that only fail are left out, or two bad ones would hide each other."""
        streak = self.streaks[worker]
        others = [attempt for attempt in live if attempt.worker != worker]
        running = [a for a in others if a.worker not in self.streaks or streak.is_outlasted_by(a)]
        working = {*streak.succeeded, *(attempt.worker for attempt in running)}
        failed = sum(n for other, n in streak.failed.items() if other in working or not self.is_long(other, policy))
        return _Elsewhere(streak.succeeded.total(), failed, running)


def may_hold(worker: str, lane: Lane, nodes: Sequence[Node], held: Collection[str], policy: Policy) -> bool:
    """Whether it may be quarantined: within `quarantine.max_fraction`, and never the last worker that fits."""
    serving = {node.name for node in nodes if node.offer.serves(lane.queue)}
    most = math.floor(Fraction(str(policy["quarantine.max_fraction"])) * len(serving))
    others = [
        node for node in nodes if node.name != worker and not node.unavailable and lane.app not in node.quarantined_for
    ]
    return len(serving & {worker, *held}) <= most and any(node.could_run(lane) for node in others)


def cooldown(times: int, policy: Policy) -> float:
    """How many seconds a quarantine lasts, after this many in a row."""
    first: float = policy["quarantine.cooldown"]
    return min(first * (1 << min(times - 1, 40)), max(first, DAY))
