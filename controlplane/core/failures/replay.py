"""What a policy would have done to a job's recorded attempts, by the scheduler's own decisions.

An attempt that the policy asks for and that never ran makes its task unknown. Nothing is guessed.
"""

import math
from bisect import bisect_right, insort
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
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


class Fate(StrEnum):
    OPEN = ""  # it still waited, or was cancelled
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    UNKNOWN = "unknown"


_Key = tuple[int, int]  # a task, and the position of an attempt among those of its job


@dataclass(slots=True)
class Course:
    """How a job would have gone under one policy. An attempt of which nothing can be known has no entries."""

    successes: set[int]  # the tasks that did succeed
    fates: dict[int, Fate] = field(default_factory=dict)
    decisions: dict[_Key, Decision | None] = field(default_factory=dict)  # none after a success
    run_times: dict[_Key, float | None] = field(default_factory=dict)  # none if it would not have run
    waits: dict[_Key, float] = field(default_factory=dict)  # before the retries that did run
    departures: int = 0  # the decisions that differ from the recorded ones
    is_stopped: bool = False  # by a limit or a rule
    end: tuple[float, float] = (math.inf, 0)  # the attempts that had ended by then, and the time

    def note(self, key: _Key, run: RecordedAttempt, decision: Decision) -> None:
        self.decisions[key] = decision
        recorded = (run.decision or {}).get("overruled") or run.decision or {}
        same = all(recorded.get(name) == getattr(decision, name) for name in ("action", "queue"))
        self.departures += not (same and math.isclose(recorded["delay"], decision.delay, abs_tol=1e-9))

    def stop(self, ended: int, at: float) -> None:
        self.is_stopped, self.end = True, (ended, at)


@dataclass(slots=True)
class _Task:
    runs: list[RecordedAttempt] = field(default_factory=list)
    replayed: int = 0
    spent: Budgets = field(default_factory=Budgets)
    fate: Fate = Fate.OPEN


class JobReplay:
    def __init__(self, runs: Sequence[RecordedAttempt], array_size: int | None, policy: Policy) -> None:
        self._runs = sorted(runs, key=lambda run: run.ended_at)
        self._array_size, self._policy = array_size, policy
        self._tasks = {run.task: _Task() for run in runs}
        for run in self._runs:
            self._tasks[run.task].runs.append(run)
        own = [run for run in runs if not run.is_driver]
        self._first_ready = min((run.ready_at for run in own if run.ready_at is not None), default=math.inf)
        self._starts, self._ends = sorted(run.assigned_at for run in own), sorted(run.ended_at for run in own)
        self._failures: dict[bool, list[float]] = {False: [], True: []}  # by whether they had been ready
        self._failed_tasks = 0
        self._course = Course({index for index, task in self._tasks.items() if task.runs[-1].succeeded})

    def run(self) -> Course:
        course, deadline = self._course, self._policy["limits.deadline"] or math.inf
        last: tuple[float, float] = (0, 0)
        for position, run in enumerate(self._runs):
            task, key = self._tasks[run.task], (run.task, position)
            is_late = run.ended_at > deadline and run.ending.outcome not in (Outcome.STOPPED, Outcome.CANCELLED)
            if is_late and not (course.is_stopped or task.fate in (Fate.SUCCEEDED, Fate.FAILED)):
                course.stop(position, deadline)
            if task.fate == Fate.UNKNOWN:
                continue
            if task.fate or (course.is_stopped and run.assigned_at >= course.end[1]):
                course.run_times[key] = None
            elif course.is_stopped:
                course.run_times[key] = max(0, run.ending.ran_for - (run.ended_at - course.end[1]))
            else:
                last = (position + 1, run.ended_at)
                if self._step(key, run, task):
                    course.stop(position + 1, run.ended_at)
        would_go_on = any((run.decision or {}).get("ended_job") for run in self._runs)
        for index, task in self._tasks.items():
            if course.is_stopped and task.fate != Fate.SUCCEEDED:
                task.fate = Fate.FAILED
            if index != DRIVER:
                course.fates[index] = task.fate or (Fate.UNKNOWN if would_go_on else Fate.OPEN)
        if not course.is_stopped and {*course.fates.values()} <= {Fate.SUCCEEDED, Fate.FAILED}:
            course.end = last
        return course

    def _step(self, key: _Key, run: RecordedAttempt, task: _Task) -> bool:
        """Returns whether the job ends here."""
        task.replayed += 1
        following = task.runs[task.replayed] if task.replayed < len(task.runs) else None
        if (failure := self._under_new_timeout(run, task)) is None:
            task.fate = Fate.UNKNOWN
            return False
        self._course.run_times[key], self._course.decisions[key] = failure.ran_for, None
        if failure.outcome == Outcome.SUCCEEDED:
            task.fate = Fate.SUCCEEDED
        if failure.outcome == Outcome.SUCCEEDED or (run.decision is None and failure is run.ending):
            return False

        largest = following.ending.memory if following else 2**60
        decision = decide(replace(failure, largest_memory=largest), task.spent, self._policy, run.draw)
        if run.is_driver and run.ready_at is not None:
            decision = for_ready_driver(decision)
        self._course.note(key, run, decision)
        task.spent = decision.spent
        if decision.action in FINAL:
            task.fate = Fate.SUCCEEDED if decision.action == Action.SUCCEED else Fate.FAILED
        elif following and _is_as_asked(run, decision, following):
            self._course.waits[key] = decision.delay
        elif following or run.decision is None or run.decision.get("overruled", run.decision)["action"] in FINAL:
            task.fate = Fate.UNKNOWN
        if run.is_driver:
            return task.fate == Fate.FAILED
        ends = decision.action == Action.FAIL_JOB or self._reaches_a_limit(run, failure, decision)
        if ends and task.fate == Fate.UNKNOWN:
            task.fate = Fate.FAILED
        return ends

    def _under_new_timeout(self, run: RecordedAttempt, task: _Task) -> Failure | None:
        """None if it was cut short and would now have run on."""
        limit = math.inf if run.is_driver else timeout_for(task.spent, self._policy) or math.inf
        recorded = run.timeout or math.inf
        if limit < recorded and run.ending.ran_for > limit:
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


def replay_group(runs: Sequence[RecordedAttempt], size: int, policy: Policy) -> Course:
    """Its members succeed or fail together, so it counts as one task."""
    ordered = sorted(runs, key=lambda run: run.ended_at)
    last = {run.task: run for run in sorted(runs, key=lambda run: run.assigned_at) if not run.is_driver}
    did_succeed = bool(last) and all(run.succeeded for run in last.values())
    course = Course({0} if did_succeed else set(), {0: Fate.SUCCEEDED if did_succeed else Fate.OPEN})
    spent = Budgets()
    for position, run in enumerate(ordered):
        is_spared = course.is_stopped and run.assigned_at >= course.end[1]
        course.run_times[0, position] = None if is_spared else run.ending.ran_for
        if course.is_stopped or not run.decision:
            continue
        member_failure = MemberFailure(run.ending, run.ready_at is not None, run.is_driver, run.was_withheld)
        course.note((0, position), run, decision := groups.decide(member_failure, spent, size, policy, run.draw))
        spent = decision.spent
        if decision.action == Action.FAIL_JOB:
            course.fates[0] = Fate.FAILED
            course.stop(position + 1, run.ended_at)
        elif run.decision["action"] == Action.FAIL_JOB:
            course.fates[0] = Fate.UNKNOWN
        else:
            course.waits[0, position] = decision.delay
    return course
