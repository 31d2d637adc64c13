"""When attempts may be sent to a worker before it has a free slot, so that short ones do not wait for the scheduler."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from controlplane.core.policy.keys import RULES
from controlplane.core.policy.resolution import Policy
from controlplane.core.scheduling.lanes import Lane
from controlplane.core.scheduling.queues import QueueState

MOST_FOR_A_SLOT = 100
HANDED_BACK_AFTER = 1.0
LARGEST_PARAMS = 4096  # bytes; each assignment has its own copy of them
_WORK_AHEAD = 0.75  # seconds of it, counting what has ended and is not yet recorded
_BETWEEN_ATTEMPTS = 0.003  # a slot's time that is in no attempt's run time
_SHORT = 0.2
_ENOUGH_RUNS = 8
_MARKEDLY_MORE = 0.25


@dataclass(slots=True)
class _Average:
    """A moving average of about the latest `span` values."""

    span: int
    count: int = 0
    value: float = 0

    def add(self, value: float) -> None:
        self.count += 1
        self.value += (value - self.value) / min(self.count, self.span)


@dataclass(slots=True)
class AppTimings:
    """The run times and failure rates of one app's recent attempts."""

    run_time: _Average = field(default_factory=lambda: _Average(32))
    failing: dict[str, _Average] = field(default_factory=dict)  # by worker
    failed_in_a_row: Counter[str] = field(default_factory=Counter)

    def note(self, worker: str, seconds: float, has_failed: bool) -> None:
        self.run_time.add(seconds)
        self.failing.setdefault(worker, _Average(512)).add(has_failed)
        self.failed_in_a_row[worker] = self.failed_in_a_row[worker] + 1 if has_failed else 0

    @property
    def depth(self) -> int:
        """How many attempts to send ahead for each slot."""
        is_known = self.run_time.count >= _ENOUGH_RUNS and self.run_time.value <= _SHORT
        return min(MOST_FOR_A_SLOT, int(_WORK_AHEAD / (self.run_time.value + _BETWEEN_ATTEMPTS))) if is_known else 0

    @property
    def in_hand(self) -> float:
        """How many seconds of work that gives a slot."""
        return self.depth * self.run_time.value

    def trusted(self, workers: Sequence[str]) -> Iterable[str]:
        """The workers that may get work ahead. One that fails at once looks fast, and is left out."""
        rates = {name: own.value for name in workers if (own := self.failing.get(name)) and own.count >= _ENOUGH_RUNS}
        total, peers = sum(rates.values()), len(workers) - 1
        return [name for name, rate in rates.items() if not peers or self._keeps_up(name, (total - rate) / peers)]

    def _keeps_up(self, worker: str, failing_elsewhere: float) -> bool:
        has_gone_bad = self.failed_in_a_row[worker] >= _ENOUGH_RUNS and failing_elsewhere <= _MARKEDLY_MORE
        return self.failing[worker].value <= failing_elsewhere + _MARKEDLY_MORE and not has_gone_bad


def suits_lane(lane: Lane, branches: Iterable[QueueState], queue_policy: Policy) -> bool:
    """False if an attempt needs more than a slot, or a limit counts the moment at which it starts."""
    is_special = lane.is_driver or lane.company_needs or lane.is_replacement or lane.may_return
    is_metered = queue_policy["breaker.enabled"] or any(b.rate or b.max_running is not None for b in branches)
    return not (is_special or is_metered or lane.needs.cpus or lane.needs.memory or lane.needs.gpus)


def suits_policy(policy: Policy, is_array: bool) -> bool:
    """False if a rerun must not be free, or one task's failure could forbid the start of the next."""
    can_end_early = policy["limits.process_failures"] or policy["limits.failed_tasks"]
    can_end_early = can_end_early or any(rule["action"] == "fail_job" for rule in policy[RULES])
    return bool(policy["retry.lost"]) and not policy["attempt.exclusive"] and not (is_array and can_end_early)
