"""Runs a week of made-up tasks through the real retry decision. There are always enough workers."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from controlplane.core.failures import causes
from controlplane.core.failures.retry import FINAL, Action, Budgets, decide, timeout_for
from controlplane.core.outcomes import FAILURES, Outcome
from controlplane.core.policy.resolution import Layer, Policy, resolve
from controlplane.core.policy.rules import Failure
from controlplane.core.suggestions import sampling
from controlplane.core.suggestions.history import CauseExample, FailingTask, History, Run, Step

WEEK = sampling.WINDOW
WORKERS = 4
# What a policy costs, in seconds of run time.
FAILED_TASK = 50  # times the run that it needs
USUAL_RUN = 30
WAITING = 0.05  # for each second
_TIMED_OUT = 999  # the id of that cause
_DRAWS = 64  # for each task


class Attempt(NamedTuple):
    """What a workload may base an attempt's end on."""

    at: float
    number: int
    worker: int
    since_failure: float  # the task's first
    task: float  # uniform draws: one that stays with the task, and two for this attempt
    luck: float
    pace: float


class End(NamedTuple):
    took: float
    cause: int = 0  # also its exit code; 0 for none
    is_cancelled: bool = False  # by an operator who has lost patience
    is_busy: bool = False
    needs: float = USUAL_RUN  # to succeed


Behaviour = Callable[[Attempt], End]


@dataclass(frozen=True)
class Workload:
    name: str
    policy: Mapping[str, Any]
    week: Callable[[random.Random], Behaviour]
    right: str = ""  # the kind of advice that is called for, if any
    next_week: Callable[[random.Random], Behaviour] | None = None  # if it differs
    exit_codes: Mapping[int, int] = field(default_factory=dict)  # for causes that share one and print nothing
    is_patient: bool = False  # waiting costs it nothing

    def policy_with(self, *changes: Mapping[str, Any]) -> Policy:
        return resolve(Layer(f"scope {number}", values) for number, values in enumerate([self.policy, *changes]))

    def failure(self, cause: int) -> Failure:
        if cause == _TIMED_OUT:
            return Failure(Outcome.TIMEOUT, "default")
        return Failure(Outcome.EXIT, "default", self.exit_codes.get(cause, cause))


class Task(NamedTuple):
    runs: list[Run]
    steps: list[Step]
    needs: float


class Cost(NamedTuple):
    """For each task, on average."""

    run_time: float
    failed: float
    total: float


@cache
def _draws() -> list[float]:
    source = random.Random(0)
    return [source.random() for _ in range(1_000_003)]


def simulate(workload: Workload, policy: Policy, size: int, seed: int, is_next_week: bool = False) -> list[Task]:
    """With one seed, each task has the same luck under any policy, so that a difference is the policy's."""
    source, draws = random.Random(f"{workload.name} {seed} {is_next_week}"), _draws()
    behave = ((is_next_week and workload.next_week) or workload.week)(source)
    arrivals = sorted(source.uniform(0, WEEK) for _ in range(size))
    places = [source.randrange(len(draws) - _DRAWS) for _ in arrivals]
    return [
        _run_task(workload, behave, policy, job, at, draws[place : place + _DRAWS])
        for job, (at, place) in enumerate(zip(arrivals, places, strict=True))
    ]


def _run_task(workload: Workload, behave: Behaviour, policy: Policy, job: int, at: float, own: list[float]) -> Task:
    runs: list[Run] = []
    steps: list[Step] = []
    spent, worker = Budgets(), int(own[1] * WORKERS)
    for number, first in enumerate(range(2, _DRAWS - 4, 4), start=1):
        luck, pace, jitter, move = own[first : first + 4]
        end = behave(Attempt(at, number, worker, at - steps[0].ended if steps else 0, own[0], luck, pace))
        if (timeout := timeout_for(spent, policy)) and end.took > timeout:
            end = end._replace(took=timeout, cause=_TIMED_OUT)
        failure = workload.failure(end.cause) if end.cause else None
        outcome = failure.outcome if failure else Outcome.CANCELLED if end.is_cancelled else Outcome.SUCCEEDED
        runs.append(Run(job, at, end.took, outcome, number == 1, end.is_busy))
        at += end.took
        if not failure:
            steps.append(Step(at, end.took, outcome))
            return Task(runs, steps, end.needs)
        decision = decide(failure, spent, policy, jitter)
        steps.append(Step(at, end.took, outcome, end.cause, decision.action, decision.delay, decision.policy))
        if decision.action in FINAL:
            return Task(runs, steps, end.needs)
        if decision.action == Action.REPUT:
            worker = (worker + 1 + int(move * (WORKERS - 1))) % WORKERS
        at, spent = at + decision.delay, decision.spent
    raise ValueError(f"{workload.name}: this policy allows more runs than a task has draws for.")


def cost(workload: Workload, tasks: Sequence[Task]) -> Cost:
    steps = [step for task in tasks for step in task.steps]
    failed = [task.needs for task in tasks if not task.steps[-1].is_success]
    run_time, waiting = sum(step.took for step in steps), sum(step.delay for step in steps)
    total = run_time + FAILED_TASK * sum(failed) + (0 if workload.is_patient else WAITING * waiting)
    return Cost(run_time / len(tasks), len(failed) / len(tasks), total / len(tasks))


def history_of(workload: Workload, tasks: Sequence[Task]) -> History:
    """What is known at the week's end, within the server's bounds on what it reads."""
    failures = sum(step.outcome in FAILURES for task in tasks for step in task.steps)
    with_failures, share = _sample(tasks, sampling.FAILURES_READ / max(1, failures))
    failing = [
        FailingTask(task.runs[0].job, steps)
        for task in with_failures
        if (steps := [step for step in task.steps if step.ended <= WEEK]) and steps[0].action
    ]
    runs = [
        run if run.started + run.took <= WEEK else Run(run.job, run.started, WEEK - run.started, "", run.is_first)
        for task in _sample(tasks, sampling.RUNS_READ / sum(len(task.runs) for task in tasks))[0]
        for run in task.runs
        if run.started <= WEEK
    ]
    seen = {step.cause for task in failing for step in task.steps if step.cause}
    return History(WEEK, failing, runs, share, examples={cause: example(workload, cause) for cause in seen})


def _sample(tasks: Sequence[Task], share: float) -> tuple[list[Task], float]:
    ranges = sampling.stretches(0, len(tasks) - 1, share)
    sampled = [task for first, last in ranges for task in tasks[first : last + 1]]
    return sampled, len(sampled) / len(tasks)


def example(workload: Workload, cause: int) -> CauseExample:
    failure = workload.failure(cause)
    return CauseExample(f"cause {cause}", failure, causes.draft_rule(failure.outcome, failure.exit_code, "", "", ()))
