"""What a policy would have done to a job's recorded attempts, by the scheduler's own decisions.

An attempt that the policy asks for and that never ran makes its task unknown. Nothing is guessed.
"""

import math
from bisect import bisect_right, insort
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from controlplane.core.failures import groups, health
from controlplane.core.failures.groups import MemberFailure
from controlplane.core.failures.retry import (
    FINAL,
    Action,
    Budgets,
    Decision,
    decide,
    for_ready_driver,
    is_counted,
    timeout_for,
)
from controlplane.core.outcomes import Outcome
from controlplane.core.policy.keys import RULES
from controlplane.core.policy.resolution import Policy
from controlplane.core.policy.rules import Failure
from controlplane.core.scheduling.lanes import DRIVER


@dataclass(frozen=True, slots=True)
class RecordedAttempt:
    """A recorded attempt that has ended. Times are seconds since its job was submitted, or retried by hand."""

    task: int
    worker: str
    ending: Failure
    assigned_at: float
    ended_at: float
    ready_at: float | None = None
    timeout: float | None = None
    draw: float = 0
    decision: Mapping[str, Any] | None = None
    was_withheld: bool = False

    @property
    def is_driver(self) -> bool:
        return self.task == DRIVER

    @property
    def succeeded(self) -> bool:
        if self.decision:
            return bool(self.decision["action"] == Action.SUCCEED)
        return self.ending.outcome == Outcome.SUCCEEDED


@dataclass(slots=True)
class Effect:
    """Tasks are counted, where the name does not say otherwise."""

    attempts: int = 0
    decisions_changed: int = 0
    would_fail: int = 0  # that did succeed
    would_succeed: int = 0  # that did not
    unknown: int = 0
    jobs_stopped: int = 0  # by a limit or a rule, sooner than they did end
    attempts_saved: int = 0
    run_time_saved: float = 0
    wait_change: float = 0

    def skip(self, run: RecordedAttempt) -> None:
        self.attempts_saved += 1
        self.run_time_saved += run.ending.ran_for

    def compare(self, run: RecordedAttempt, decision: Decision) -> None:
        recorded = (run.decision or {}).get("overruled") or run.decision or {}
        same = all(recorded.get(name) == getattr(decision, name) for name in ("action", "queue"))
        self.decisions_changed += not (same and math.isclose(recorded["delay"], decision.delay, abs_tol=1e-9))


@dataclass(slots=True)
class _Task:
    runs: list[RecordedAttempt] = field(default_factory=list)
    replayed: int = 0
    spent: Budgets = field(default_factory=Budgets)
    fate: str = ""  # succeeded, failed or unknown


class JobReplay:
    def __init__(self, runs: Sequence[RecordedAttempt], array_size: int | None, policy: Policy, effect: Effect) -> None:
        self._runs = sorted(runs, key=lambda run: run.ended_at)
        self._array_size, self._policy, self._effect = array_size, policy, effect
        self._tasks = {run.task: _Task() for run in runs}
        for run in self._runs:
            self._tasks[run.task].runs.append(run)
        own = [run for run in runs if not run.is_driver]
        self._first_ready = min((run.ready_at for run in own if run.ready_at is not None), default=math.inf)
        self._starts, self._ends = sorted(run.assigned_at for run in own), sorted(run.ended_at for run in own)
        self._failures: dict[bool, list[float]] = {False: [], True: []}  # by whether they had been ready
        self._failed_tasks = 0

    def run(self) -> None:
        self._effect.attempts += len(self._runs)
        stopped_at, deadline = None, self._policy["limits.deadline"] or math.inf
        for run in self._runs:
            task = self._tasks[run.task]
            is_late = run.ended_at > deadline and run.ending.outcome not in (Outcome.STOPPED, Outcome.CANCELLED)
            if stopped_at is None and is_late:
                stopped_at = deadline
            if task.fate == "unknown":
                continue
            if task.fate or (stopped_at is not None and run.assigned_at >= stopped_at):
                self._effect.skip(run)
            elif stopped_at is not None:
                self._effect.run_time_saved += min(run.ending.ran_for, run.ended_at - stopped_at)
            elif self._step(run, task):
                if (run.decision or {}).get("ended_job"):
                    return self._weigh(is_stopped=False)  # as it did
                stopped_at = run.ended_at
        if stopped_at is None and any((run.decision or {}).get("ended_job") for run in self._runs):
            for task in self._tasks.values():  # the job would have gone on
                task.fate = task.fate or "unknown"
        return self._weigh(stopped_at is not None)

    def _weigh(self, is_stopped: bool) -> None:
        self._effect.jobs_stopped += is_stopped
        for index, task in self._tasks.items():
            if index != DRIVER:
                did_succeed = task.runs[-1].succeeded
                self._effect.unknown += task.fate == "unknown" and not is_stopped
                self._effect.would_succeed += task.fate == "succeeded" and not did_succeed
                self._effect.would_fail += did_succeed and (
                    task.fate == "failed" or (is_stopped and task.fate != "succeeded")
                )

    def _step(self, run: RecordedAttempt, task: _Task) -> bool:
        """Returns whether the job ends here."""
        task.replayed += 1
        following = task.runs[task.replayed] if task.replayed < len(task.runs) else None
        if (failure := self._under_new_timeout(run, task)) is None:
            task.fate = "unknown"
            return False
        if failure.outcome == Outcome.SUCCEEDED:
            task.fate = "succeeded"
        if failure.outcome == Outcome.SUCCEEDED or (run.decision is None and failure is run.ending):
            return False

        largest = following.ending.memory if following else 2**60
        decision = decide(replace(failure, largest_memory=largest), task.spent, self._policy, run.draw)
        if run.is_driver and run.ready_at is not None:
            decision = for_ready_driver(decision)
        self._effect.compare(run, decision)
        task.spent = decision.spent
        if decision.action in FINAL:
            task.fate = "succeeded" if decision.action == Action.SUCCEED else "failed"
        elif following and _is_as_asked(run, decision, following):
            self._effect.wait_change += decision.delay - (run.decision or {}).get("delay", 0)
        elif following or run.decision is None or run.decision.get("overruled", run.decision)["action"] in FINAL:
            task.fate = "unknown"
        if run.is_driver:
            return task.fate == "failed"
        ends = decision.action == Action.FAIL_JOB or self._reaches_a_limit(run, failure, decision)
        if ends and task.fate == "unknown":
            task.fate = "failed"
        return ends

    def _under_new_timeout(self, run: RecordedAttempt, task: _Task) -> Failure | None:
        """None if it was cut short and would now have run on."""
        limit = math.inf if run.is_driver else timeout_for(task.spent, self._policy) or math.inf
        recorded = run.timeout or math.inf
        if limit < recorded and run.ending.ran_for > limit:
            self._effect.run_time_saved += run.ending.ran_for - limit
            return replace(
                run.ending,
                outcome=Outcome.TIMEOUT,
                exit_code=None,
                signal="SIGTERM",
                ran_for=limit,
                raised=None,
                is_poll=False,
            )
        return None if run.ending.outcome == Outcome.TIMEOUT and limit > recorded else run.ending

    def _reaches_a_limit(self, run: RecordedAttempt, failure: Failure, decision: Decision) -> bool:
        now, window = run.ended_at, self._policy["limits.window"] or math.inf
        if is_counted(failure.outcome, decision):
            insort(self._failures[run.ready_at is not None], now)
        self._failed_tasks += decision.action == Action.FAIL
        init, process = (len(times) - bisect_right(times, now - window) for times in self._failures.values())
        vitals = health.JobStats(
            init,
            process,
            ever_ready=self._first_ready <= now,
            has_work_left=decision.action not in FINAL or self._array_size is not None,
            alive=bisect_right(self._starts, now) - bisect_right(self._ends, now),
            failed_tasks=self._failed_tasks,
            array_size=self._array_size,
        )
        return health.judge(vitals, self._policy) is not None


def _is_as_asked(run: RecordedAttempt, decision: Decision, following: RecordedAttempt) -> bool:
    """Whether the next recorded attempt can stand for the one that this decision asks for."""
    recorded = run.decision or {}
    if decision.action != recorded.get("action"):
        stayed = following.worker == run.worker
        if (decision.action == Action.RETRY_LOCAL and not stayed) or (decision.action == Action.REPUT and stayed):
            return False
    factors = [
        (used.get(RULES) or [{}])[0].get("memory_factor", 1) for used in (decision.policy, recorded.get("policy", {}))
    ]
    return decision.queue == following.ending.queue and (not run.ending.memory or factors[0] == factors[1])


def replay_group(runs: Sequence[RecordedAttempt], size: int, policy: Policy, effect: Effect) -> None:
    """Its members succeed or fail together, so it counts as one task."""
    effect.attempts += len(runs)
    spent = Budgets()
    for run in sorted((run for run in runs if run.decision), key=lambda run: run.ended_at):
        assert run.decision
        member_failure = MemberFailure(run.ending, run.ready_at is not None, run.is_driver, run.was_withheld)
        decision = groups.decide(member_failure, spent, size, policy, run.draw)
        effect.compare(run, decision)
        spent, did_end = decision.spent, run.decision["action"] == Action.FAIL_JOB
        if decision.action != Action.FAIL_JOB:
            effect.unknown += did_end
            effect.wait_change += 0 if did_end else decision.delay - run.decision["delay"]
        elif not did_end:
            last = {later.task: later for later in sorted(runs, key=lambda run: run.assigned_at) if not later.is_driver}
            effect.jobs_stopped += 1
            effect.would_fail += all(later.succeeded for later in last.values())
            for later in runs:
                if later.assigned_at >= run.ended_at and later is not run:
                    effect.skip(later)
            return
