"""The recent history of one workload, which is the jobs of one app in one queue."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from msgspec import Struct

from controlplane.core.failures.retry import Action
from controlplane.core.outcomes import Outcome
from controlplane.core.parsing.units import HOUR, MINUTE
from controlplane.core.policy.keys import RULES
from controlplane.core.policy.resolution import Policy
from controlplane.core.policy.rules import Failure, Rule

OCCASION = 20 * MINUTE
UNBROKEN_OCCASION = 4 * HOUR
BY_BUDGET = (Action.RETRY_LOCAL, Action.REPUT)


class Run(Struct, frozen=True):
    """An attempt that was sampled whatever its end. Times are in seconds."""

    job: int
    started: float
    took: float
    outcome: str  # empty while it runs
    is_first: bool = True  # of its task
    is_busy: bool = False  # it used a cpu for much of that time


class Step(Struct, frozen=True):
    """An ended attempt of a task that has failed, with the decision that followed it."""

    ended: float
    took: float
    outcome: str
    cause: int | None = None
    action: str = ""
    delay: float = 0
    used: Mapping[str, Any] = {}  # the policy's values that the decision rests on

    @property
    def is_success(self) -> bool:
        return self.outcome == Outcome.SUCCEEDED or self.action == Action.SUCCEED

    @property
    def has_own_wait(self) -> bool:
        """A rule or the code chose the wait, so `backoff.base` did not."""
        return "backoff.base" not in self.used or any("delay" in rule for rule in self.used.get(RULES, ()))

    def is_under(self, policy: Policy) -> bool:
        if RULES not in self.used:
            return self.used.items() <= policy.values.items()
        ignored = (RULES, "backoff.base") if self.has_own_wait else (RULES,)
        return all(key in ignored or policy.values.get(key) == value for key, value in self.used.items())


class FailingTask(Struct, frozen=True):
    """A task whose first attempt did not succeed, up to any retry by hand."""

    job: int
    steps: Sequence[Step]
    is_typical: bool = True  # its job's own policy is the one that most of the workload's jobs have

    @property
    def failed_at(self) -> float:
        return self.steps[0].ended

    @property
    def is_cured(self) -> bool:
        return self.steps[-1].is_success

    @property
    def is_given_up(self) -> bool:
        """A task that is neither this nor cured still waits or runs, or was cancelled: its end is unknown."""
        return self.steps[-1].action in (Action.FAIL, Action.FAIL_JOB)

    @property
    def is_out_of_retries(self) -> bool:
        return self.is_given_up and "retry.reput" in self.steps[-1].used


class CauseExample(Struct, frozen=True):
    label: str
    failure: Failure
    conditions: Rule  # of a rule that matches it


@dataclass(frozen=True)
class History:
    now: float
    tasks: Sequence[FailingTask]
    runs: Sequence[Run]
    task_share: float = 1  # of all failing tasks, the part that was sampled
    has_services: bool = False
    examples: Mapping[int, CauseExample] = field(default_factory=dict)  # by cause

    @cached_property
    def successes(self) -> list[Run]:
        return sorted((run for run in self.runs if run.outcome == Outcome.SUCCEEDED), key=lambda run: run.started)

    @cached_property
    def cured_causes(self) -> set[int]:
        """Under any policy, and however many attempts later."""
        return {step.cause for task in self.tasks if task.is_cured for step in task.steps[:-1] if step.cause}

    @cached_property
    def period(self) -> tuple[float, float]:
        """From the first sampled attempt to the last."""
        moments = [*(run.started for run in self.runs), *(task.failed_at for task in self.tasks)]
        return min(moments, default=self.now), max(moments, default=self.now)

    def under(self, policy: Policy) -> list[FailingTask]:
        """The tasks that got the retries and waits that they would get now, oldest first."""
        same = (task for task in self.tasks if task.is_typical and all(step.is_under(policy) for step in task.steps))
        return sorted(same, key=lambda task: task.failed_at)

    def occasions(self, moments: Iterable[float]) -> list[int]:
        """Numbers these moments, which are in order, so that those that one outage could explain share a number.

        A success in between shows that the workload was not down all the while, and so ends an occasion sooner.
        """
        starts = [run.started for run in self.successes]
        numbers: list[int] = []
        began = float("-inf")
        for moment in moments:
            has_recovered = bisect_right(starts, moment) > bisect_right(starts, began)
            is_new = moment - began >= (OCCASION if has_recovered else UNBROKEN_OCCASION)
            began = moment if is_new else began
            numbers.append((numbers[-1] if numbers else -1) + is_new)
        return numbers

    def count_occasions(self, moments: Iterable[float]) -> int:
        return len(set(self.occasions(sorted(moments))))
