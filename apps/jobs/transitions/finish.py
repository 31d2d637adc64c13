"""Records ended attempts, and decides what follows. After a policy edit, decides waiting retries again."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import msgspec
from msgspec.structs import replace

from apps.jobs.models import Attempt, Job, JobEnd, State, Task, Wait
from apps.jobs.queries.evidence import Evidence, searched_in_time
from apps.jobs.sql import bulk
from apps.jobs.sql.attempts import latest_of
from apps.jobs.transitions import celery_ends, completion, group_ends, waits
from apps.jobs.transitions.ends import (
    AttemptEnd,
    as_recorded,
    matched_line,
    note_overruled,
    record_decision,
    remember_failure,
)
from apps.jobs.transitions.reported import EXCEPTION_FIELDS
from apps.jobs.transitions.start import note_ready, note_start
from apps.jobs.transitions.unit_of_work import NOT_WAITING, UnitOfWork
from controlplane.core.failures.retry import (
    FINAL,
    Action,
    Budgets,
    Decision,
    as_celery_was_told,
    decide,
    for_ready_driver,
    is_counted,
)
from controlplane.core.outcomes import Outcome

REVISED_TOGETHER = 500


@dataclass(slots=True)
class _Step:
    """An ended attempt with its task, and the decision that follows it."""

    task: Task
    attempt: Attempt
    decision: Decision | None = None  # none after a success
    overruled: Decision | None = None  # what the policy says, if it is too late for that
    event: str = ""  # the kind of history entry that it gets
    is_revised: bool = False  # its attempt was recorded earlier

    @property
    def story(self) -> str:
        told = "The policy changed." if self.event == "revised" else self.attempt.story(self.task.job)
        return f"{told} {self.decision.reason}" if self.decision else told


def finish(changes: UnitOfWork, ends: Sequence[AttemptEnd]) -> None:
    """Record these ends, move their tasks on, and end the jobs that are done or past a limit."""
    tasks = {task.pk: task for task in changes.tasks_by_id([end.attempt.task_id for end in ends])}
    # An exception that was judged final is stored already, and its traceback has not been read.
    bulk.update([end.attempt for end in ends if end.attempt.exception and not end.attempt.is_final], EXCEPTION_FIELDS)
    celery_ends.record(changes, ends)
    steps = []
    in_groups: dict[Job, list[tuple[Task, AttemptEnd]]] = {}
    for end in ends:
        attempt, task = end.attempt, tasks[end.attempt.task_id]
        attempt.task = task
        note_start(changes, task, attempt)
        _settle_outcome(attempt, task)
        celery_ends.keep_final_exception(attempt)
        changes.record(attempt)
        changes.ended_attempts.append(attempt)
        job = task.job
        if job.behaviour.has_many_tasks and (attempt.peak_memory or 0) > (job.peak_memory or 0) and not task.is_driver:
            job.peak_memory, job.peak_task = attempt.peak_memory, task.index
        # A task of an array that succeeded before its stop arrived need not run again.
        just_in_time = job.behaviour.tolerates_failures and attempt.outcome == Outcome.SUCCEEDED and not task.is_driver
        if task.is_driver and job.is_finished and (end.result is not None or end.result_error):
            changes.move(task, task.state, result=end.result, result_error=end.result_error)
        if job.behaviour.runs_together:
            in_groups.setdefault(job, []).append((task, end))
        elif just_in_time and job.is_finished:
            changes.move(task, State.SUCCEEDED, result=end.result, result_error=end.result_error)
        elif just_in_time or task.state == State.RUNNING:
            task.result, task.result_error = end.result, end.result_error
            if attempt.ready_at:
                note_ready(changes, task)
            steps.append(_Step(task, attempt))
        elif task.wait == Wait.STOPPING:
            waits.begin(changes, task)
    for job, members in in_groups.items():
        group_ends.finish_members(changes, job, members)
    _take_steps(changes, steps)


def _take_steps(changes: UnitOfWork, steps: Sequence[_Step]) -> None:
    failed = [step for step in steps if step.attempt.outcome != Outcome.SUCCEEDED]
    for step in failed:
        step.attempt.draw = random.random()
        remember_failure(step.task, step.attempt)
    _decide(changes, failed)
    for step in steps:
        step.event = step.decision.action if step.decision else ""
    _conclude(changes, steps)


def _settle_outcome(attempt: Attempt, task: Task) -> None:
    if attempt.stop and attempt.outcome in (Outcome.STOPPED, Outcome.LOST):
        attempt.outcome = attempt.stop
        if task.state == State.RUNNING:  # nothing else stops an attempt of a task that goes on
            attempt.detail = f"It ran past the deadline of its worker's drain. {attempt.detail}".strip()
    elif attempt.outcome == Outcome.SUCCEEDED:
        attempt.ready_at = attempt.ready_at or attempt.ended_at
        if task.job.behaviour.runs_until_stopped and not task.is_driver:
            attempt.outcome, attempt.exit_code = Outcome.EXIT, 0


def revise(changes: UnitOfWork, task_ids: Sequence[int]) -> set[int]:
    """Make each task's pending decision again, from the same failure time and the same random draw.

    Returns the tasks for which there was no time, because rules had much output to search.
    """
    attempts = {attempt.task_id: attempt for attempt in latest_of(task_ids)}
    steps = []
    for task in changes.tasks_by_id(task_ids):
        if task.job.is_finished or not task.revisable:
            continue
        if task.wait == Wait.LAUNCH_DELAY:
            was_due_at = task.due_at
            waits.delay_launch(changes, task)
            if task.due_at != was_due_at:
                changes.note(task.job, "revised", f"The policy changed. {task.message or 'No launch delay.'}")
        elif task.job.behaviour.runs_together:
            group_ends.revise_restart(changes, task)
        else:
            steps.append(_Step(task, attempts[task.pk], is_revised=True))
    afforded = searched_in_time([(step.attempt, changes.policy(step.task.job)) for step in steps])
    steps, left = steps[:afforded], steps[afforded:]
    _decide(changes, steps)
    steps = [step for step in steps if not _stands(step)]
    for step in steps:
        if any(step.attempt.decision[field] != getattr(step.decision, field) for field in ("action", "queue", "delay")):
            step.event = "revised"
    _conclude(changes, steps)
    return {step.task.pk for step in left}


def _stands(step: _Step) -> bool:
    """Whether a backoff is decided just as before, so that nothing need be written. Most edits touch few."""
    assert step.decision
    is_same = as_recorded(step.decision) == step.attempt.decision and not step.overruled
    return (
        is_same and step.task.wait == Wait.RETRY_BACKOFF and msgspec.to_builtins(step.decision.spent) == step.task.spent
    )


def _decide(changes: UnitOfWork, steps: Sequence[_Step]) -> None:
    policies = [changes.policy(step.task.job) for step in steps]
    evidence = Evidence(zip((step.attempt for step in steps), policies, strict=True))
    for step, policy in zip(steps, policies, strict=True):
        failure = evidence.failure(step.attempt, step.task.job, policy)
        step.decision = decide(failure, msgspec.convert(step.attempt.spent, Budgets), policy, step.attempt.draw)
        if step.task.is_driver and step.attempt.ready_at:
            step.decision = for_ready_driver(step.decision)
        if step.attempt.is_final and (told := as_celery_was_told(step.decision, failure)) is not step.decision:
            step.decision, step.overruled = told, step.decision


def _conclude(changes: UnitOfWork, steps: Sequence[_Step]) -> None:
    """Move the tasks on, and judge their jobs in the same transaction: no attempt can start past a limit."""
    by_job: dict[Job, list[_Step]] = {}
    for step in steps:
        _follow(changes, step)
        by_job.setdefault(step.task.job, []).append(step)
    for job, own in by_job.items():
        ending = _judge(changes, job, own)
        for step in own:
            if ending and step.decision and step.decision.action not in FINAL:
                _overrule(changes, step, ending)
            # The end of a job with one task tells that task's story itself.
            elif (
                step.decision and step.event and (step.event == "revised" or not ending or job.behaviour.has_many_tasks)
            ):
                data = {field: getattr(step.decision, field) for field in ("action", "delay", "queue", "rule")}
                changes.note(job, step.event, step.story, **_about(step), **data)
        if ending:
            for step in own:
                step.attempt.decision = step.attempt.decision and step.attempt.decision | {"ended_job": True}
            if job.behaviour.has_many_tasks:
                changes.end(job, *ending)
            else:
                changes.end(
                    job, *ending, at=None if own[-1].is_revised else own[-1].attempt.ended_at, **_about(own[-1])
                )


def _overrule(changes: UnitOfWork, step: _Step, ending: JobEnd) -> None:
    """Cancel a retry because its job has ended. The record keeps the overruled decision, for previews."""
    assert step.decision
    reason = f"No retry follows: the job has ended ({ending.code})."
    record_decision(
        changes, step.attempt, replace(step.decision, action=Action.FAIL, reason=reason, delay=0, ceiling=0)
    )
    note_overruled(step.attempt, step.decision)
    changes.move(step.task, State.FAILED, **NOT_WAITING, queue=step.attempt.queue)


def _about(step: _Step) -> dict[str, Any]:
    return {"task_index": step.task.index, "attempt": step.attempt.number} | matched_line(step.decision)


def _judge(changes: UnitOfWork, job: Job, steps: Sequence[_Step]) -> JobEnd | None:
    driver_failure, last = "", None
    for step in steps:
        decision = step.decision
        story = f"{step.attempt.story(job)} {decision.reason if decision else ''}".strip()
        if decision and decision.action == Action.FAIL_JOB:
            return JobEnd(State.FAILED, decision.end_code, story)
        if step.task.is_driver:
            driver_failure = story if step.task.state == State.FAILED else ""
        elif step.task.state == State.SUCCEEDED:
            last = JobEnd(State.SUCCEEDED, "completed", story)
        elif decision and step.task.state == State.FAILED:
            last = JobEnd(State.FAILED, decision.end_code, story)
    return completion.judge(changes, job, [step.attempt for step in steps], driver_failure, last)


def _follow(changes: UnitOfWork, step: _Step) -> None:
    task, attempt, decision = step.task, step.attempt, step.decision
    if decision:
        record_decision(changes, attempt, decision)
        _count(task, attempt, decision)
    if step.overruled:
        note_overruled(attempt, step.overruled)
    if decision is None or decision.action == Action.SUCCEED:
        note_ready(changes, task)
        task.job.is_open &= not task.is_driver
        changes.move(task, State.SUCCEEDED, **NOT_WAITING)
    elif decision.action in FINAL:
        changes.move(task, State.FAILED, **NOT_WAITING, queue=attempt.queue)
    else:
        _wait_for_retry(changes, task, attempt, decision)


def _count(task: Task, attempt: Attempt, decision: Decision) -> None:
    counted = is_counted(attempt.outcome, decision) and not task.is_driver
    if attempt.ready_at:
        task.job.process_failures += counted - attempt.counted
    else:
        task.job.init_failures += counted - attempt.counted
    attempt.counted = counted


def _wait_for_retry(changes: UnitOfWork, task: Task, attempt: Attempt, decision: Decision) -> None:
    assert attempt.ended_at
    task.spent, task.queue = msgspec.to_builtins(decision.spent), decision.queue
    has_moved = attempt.version != task.job.version_for(task.is_driver)
    memory = task.job.needs(task.is_driver).get("memory", 0) if has_moved else attempt.memory
    task.set_needs(task.needs | {"memory": max(decision.spent.memory, memory)})
    task.stay_on = attempt.worker if decision.action == Action.RETRY_LOCAL else ""
    task.leave = attempt.worker if decision.action == Action.REPUT else ""
    task.message, task.revisable = decision.reason, True
    due_at = attempt.ended_at + timedelta(seconds=decision.delay)
    if task.hurried and task.due_at:
        due_at = min(due_at, task.due_at)
    waits.wait_until(changes, task, due_at, Wait.RETRY_BACKOFF)
