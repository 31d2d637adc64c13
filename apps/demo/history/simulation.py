"""Plays the day's jobs through two workers. What follows a failure is decided as the scheduler decides it."""

import heapq
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from apps.demo.history.workloads import LENGTH, PROGRAMS, WORKERS, Arrival, Ending, Situation, arrivals
from controlplane.core.failures.retry import FINAL, Action, Budgets, Decision, decide
from controlplane.core.outcomes import Outcome
from controlplane.core.policy.resolution import Policy
from controlplane.core.policy.rules import Failure

_SLOTS = 3
_SEED = 1

PolicyAt = Callable[[str, float], Policy]  # of an app, at a time


class Played(NamedTuple):
    """One attempt."""

    due: float
    start: float
    queue: str
    worker: str
    spent: Budgets
    draw: float
    ending: Ending
    decision: Decision | None

    @property
    def end(self) -> float:
        return self.start + self.ending.took


@dataclass(slots=True)
class Story:
    """One job."""

    arrival: Arrival
    attempts: list[Played] = field(default_factory=list)


def play(queues: Mapping[str, str], policy_at: PolicyAt) -> list[Story]:
    """The jobs that end within the day, in the order of their arrival. `queues` are by app."""
    random = Random(_SEED)
    stories = [Story(arrival) for arrival in arrivals(random)]
    due = [(story.arrival.at, number) for number, story in enumerate(stories)]
    free_at = {worker: [0.0] * _SLOTS for worker in WORKERS}
    while due:
        at, number = heapq.heappop(due)
        story = stories[number]
        worker = min(_allowed(story), key=lambda name: (max(at, free_at[name][0]), random.random()))
        start = max(at, free_at[worker][0]) + random.lognormvariate(-4, 0.4)
        played = _attempt(story, at, start, queues[story.arrival.app], worker, policy_at, random)
        story.attempts.append(played)
        heapq.heapreplace(free_at[worker], played.end)
        if played.decision and played.decision.action not in FINAL:
            heapq.heappush(due, (played.end + played.decision.delay, number))
    return [story for story in stories if story.attempts[-1].end < LENGTH]


def _allowed(story: Story) -> list[str]:
    if story.attempts and (last := story.attempts[-1]).decision:
        if last.decision.action == Action.RETRY_LOCAL:
            return [last.worker]
        if last.decision.action == Action.REPUT:
            return [worker for worker in WORKERS if worker != last.worker]
    return list(WORKERS)


def _attempt(
    story: Story, due: float, start: float, queue: str, worker: str, policy_at: PolicyAt, random: Random
) -> Played:
    job, spent, since_failure = story.arrival, Budgets(), None
    if story.attempts and (earlier := story.attempts[-1].decision):
        queue, spent, since_failure = earlier.queue, earlier.spent, start - story.attempts[0].end
    ending = PROGRAMS[job.app](Situation(job, start, queue, worker, since_failure), random)
    draw, decision = random.random(), None
    if ending.outcome != Outcome.SUCCEEDED:
        failure = Failure(ending.outcome, queue, ending.exit_code, ending.signal, raised=ending.raised)
        decision = decide(failure, spent, policy_at(job.app, start + ending.took), draw)
    return Played(due, start, queue, worker, spent, draw, ending, decision)
