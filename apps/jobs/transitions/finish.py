"""From running to whatever follows, and the same again when the policy changes."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import msgspec
from django.db.models import F

from apps.jobs.models import Attempt, State, Task, Wait
from apps.jobs.transitions import waits
from apps.jobs.transitions.changes import NOT_WAITING, Changes
from controlplane.core.outcomes import Outcome
from controlplane.core.retry import Action, Budgets, Decision, Failure, decide

_REMEMBERED_FAILURES = 64


@dataclass(frozen=True, slots=True)
class End:
    """An attempt whose end is filled in but not yet written."""

    attempt: Attempt
    result: Any = None


def finish(changes: Changes, ends: Sequence[End]) -> None:
    tasks = {task.pk: task for task in changes.tasks(id__in=[end.attempt.task_id for end in ends])}
    for end in ends:
        attempt, task = end.attempt, tasks[end.attempt.task_id]
        if attempt.stop and attempt.outcome in (Outcome.STOPPED, Outcome.LOST):
            attempt.outcome = attempt.stop
            if task.state == State.RUNNING:  # nothing else stops an attempt of a job that goes on
                attempt.detail = f"It ran past the deadline of its worker's drain. {attempt.detail}".strip()
        changes.record(attempt)
        if task.state != State.RUNNING:  # its job ended first
            if task.wait == Wait.STOPPING:
                waits.begin(changes, task)
        elif attempt.outcome == Outcome.SUCCEEDED:
            changes.move(task, State.SUCCEEDED, message="", result=end.result)
            changes.end(task.job, State.SUCCEEDED, "completed", _story(attempt), attempt=attempt.number)
        else:
            task.result, attempt.draw = end.result, random.random()
            if attempt.outcome != Outcome.STOPPED:
                others = [place for place in task.failed_on if place[0] != attempt.worker]
                task.failed_on = [*others, [attempt.worker, attempt.host]][-_REMEMBERED_FAILURES:]
            decision = _decide(changes, task, attempt)
            if decision.action != Action.FAIL:
                _note(changes, task, attempt, decision, decision.action, f"{_story(attempt)} {decision.reason}")
            _follow(changes, task, attempt, decision)


def revise(changes: Changes, task_ids: Sequence[int]) -> None:
    """Make each task's pending decision again, from the same failure time and the same random draw."""
    last = Attempt.objects.filter(task__in=task_ids, number=F("task__attempt_count"))
    attempts = {attempt.task_id: attempt for attempt in last}
    for task in changes.tasks(id__in=task_ids, revisable=True):
        if task.wait == Wait.LAUNCH_DELAY:
            was_due_at = task.due_at
            waits.delay_launch(changes, task)
            if task.due_at != was_due_at:
                changes.note(task.job, "revised", f"The policy changed. {task.message or 'No launch delay.'}")
            continue
        attempt = attempts[task.pk]
        decision = _decide(changes, task, attempt)
        if any(attempt.decision[field] != getattr(decision, field) for field in ("action", "queue", "delay")):
            _note(changes, task, attempt, decision, "revised", f"The policy changed. {decision.reason}")
        _follow(changes, task, attempt, decision)


def _decide(changes: Changes, task: Task, attempt: Attempt) -> Decision:
    failure = Failure(Outcome(attempt.outcome), attempt.queue)
    return decide(failure, msgspec.convert(attempt.spent, Budgets), changes.policy(task.job), attempt.draw)


def _follow(changes: Changes, task: Task, attempt: Attempt, decision: Decision) -> None:
    assert attempt.ended_at
    attempt.decision = {
        field: getattr(decision, field) for field in ("action", "delay", "ceiling", "queue", "reason", "policy")
    }
    changes.record(attempt)
    task.spent, task.queue = msgspec.to_builtins(decision.spent), decision.queue
    if decision.action == Action.FAIL:
        changes.move(task, State.FAILED, **NOT_WAITING)
        message = f"{_story(attempt)} {decision.reason}"
        changes.end(task.job, State.FAILED, decision.end_code, message, attempt=attempt.number)
        return
    task.stay_on = attempt.worker if decision.action == Action.RETRY_LOCAL else ""
    task.leave = attempt.worker if decision.action == Action.REPUT else ""
    task.message, task.revisable = decision.reason, True
    due_at = attempt.ended_at + timedelta(seconds=decision.delay)
    if task.hurried and task.due_at:
        due_at = min(due_at, task.due_at)
    waits.wait_until(changes, task, due_at, Wait.RETRY_BACKOFF)


def _story(attempt: Attempt) -> str:
    return f"{attempt}: {attempt.ending}. {attempt.detail}".strip()


def _note(changes: Changes, task: Task, attempt: Attempt, decision: Decision, kind: str, message: str) -> None:
    data = {"action": decision.action, "delay": decision.delay, "queue": decision.queue}
    changes.note(task.job, kind, message, task_index=task.index, attempt=attempt.number, **data)
