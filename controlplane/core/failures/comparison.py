"""What an edit is worth: the difference between a job's replay under today's policy and under the proposed one."""

import math
from dataclasses import dataclass

from controlplane.core.failures.replay import Course, Fate
from controlplane.core.failures.retry import Decision


@dataclass(slots=True)
class Effect:
    """Tasks are counted, where the name does not say otherwise. A saving is negative if the edit costs more."""

    attempts: int = 0
    decisions_changed: int = 0
    already_different: int = 0  # recorded decisions that today's policy would not make, so earlier edits' effects
    would_fail: int = 0
    would_succeed: int = 0
    unknown: int = 0
    jobs_stopped: int = 0  # sooner, by a limit or a rule
    attempts_saved: int = 0
    run_time_saved: float = 0
    wait_change: float = 0

    @property
    def attempts_added(self) -> int:
        return -self.attempts_saved

    def add(self, today: Course, proposed: Course) -> None:
        """Both are of the same recorded attempts. Amounts are compared only where both are known."""
        self.already_different += today.departures
        changed = [
            key
            for key in today.decisions.keys() & proposed.decisions.keys()
            if not _is_same(today.decisions[key], proposed.decisions[key])
        ]
        self.decisions_changed += len(changed)
        self._add_fates(today, proposed, {task for task, _ in changed})
        self.jobs_stopped += proposed.is_stopped and proposed.end < today.end
        for key in today.run_times.keys() & proposed.run_times.keys():
            before, after = today.run_times[key], proposed.run_times[key]
            self.attempts_saved += (after is None) - (before is None)
            self.run_time_saved += (before or 0) - (after or 0)
        self.wait_change += sum(proposed.waits[key] - today.waits[key] for key in today.waits.keys() & proposed.waits)

    def _add_fates(self, today: Course, proposed: Course, changed_tasks: set[int]) -> None:
        for task, fate in proposed.fates.items():
            before = today.fates[task]
            if fate == Fate.UNKNOWN:
                self.unknown += before != Fate.UNKNOWN or task in changed_tasks
                continue
            # Where today's policy asks for an attempt that never ran, what did happen is the best there is.
            did_succeed = task in today.successes if before == Fate.UNKNOWN else before == Fate.SUCCEEDED
            self.would_fail += fate == Fate.FAILED and did_succeed
            self.would_succeed += fate == Fate.SUCCEEDED and not did_succeed


def _is_same(one: Decision | None, other: Decision | None) -> bool:
    if one is None or other is None:
        return one is other
    first, second = ((each.action, each.queue, each.spent.memory, each.spent.timeout_factor) for each in (one, other))
    return first == second and math.isclose(one.delay, other.delay, abs_tol=1e-9)
