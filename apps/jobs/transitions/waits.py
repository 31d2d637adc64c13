"""Takes a waiting task through its waits until it is due, which puts it in a lane."""

import random
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from apps.jobs.models import Dependency, Job, State, Task, Wait
from apps.jobs.queries.stats import deadline_at, due_with
from apps.jobs.transitions.unit_of_work import NOT_WAITING, ROWS_AT_ONCE, UnitOfWork, first_batch
from controlplane.core.parsing.units import format_duration
from controlplane.core.scheduling import launch_delay

BEGUN_AT_ONCE = 500


def wait_until(changes: UnitOfWork, task: Task, due_at: datetime, wait: str) -> None:
    """Let the task wait for that time or, if it has come, put it in its lane."""
    if due_at > changes.now:
        state = State.BACKOFF if wait == Wait.RETRY_BACKOFF else State.PENDING
        changes.move(task, state, lane=None, wait=wait, due_at=due_at, wake_at=due_at)
        return
    if task.job.lacks_key:
        wait_for_key(changes, task)
        return
    patience = changes.policy(task.job)["retry.reput_patience"] if task.leave else None
    patient_until = None if patience is None else due_at + timedelta(seconds=patience)
    task.may_return = patient_until is not None and patient_until <= changes.now
    task.revisable &= wait != Wait.LAUNCH_DELAY
    wake_at = None if task.may_return else patient_until
    if task.job.behaviour.runs_together and not task.job.allocating_since:
        task.job.allocating_since = changes.now
        task.job.deadline_at = deadline_at(task.job, changes.policy(task.job))
    task.following = due_with(task, changes.policy(task.job), changes.now) if task.stands_for_unmade else 0
    changes.move(task, State.PENDING, lane=task.as_lane().key, parked=False, wait="", due_at=due_at, wake_at=wake_at)


def wait_for_key(changes: UnitOfWork, task: Task) -> None:
    changes.move(task, State.PENDING, **NOT_WAITING | {"wait": Wait.KEY})
    changes.claim_key(task.job)


def begin(changes: UnitOfWork, task: Task, dependencies: Sequence[Dependency] = ()) -> None:
    """Take a task toward its first attempt: through its driver, dependencies, `not_before`, key and launch delay."""
    changes.move(task, State.PENDING, **NOT_WAITING)
    job = task.job
    if not task.is_driver and (job.awaits_driver or (job.behaviour.runs_together and task.index > 0)):
        task.wait = Wait.HELD
    elif any(not dependency.result or dependency.is_broken for dependency in dependencies):
        task.wait = Wait.DEPENDENCY
    elif job.not_before and job.not_before > changes.now and not (job.started_at or job.holds_key):
        task.message = f"It may not start before {job.not_before:%Y-%m-%d %H:%M:%S} UTC."
        wait_until(changes, task, job.not_before, Wait.NOT_BEFORE)
    elif job.lacks_key:
        wait_for_key(changes, task)
    else:
        task.wait_from = changes.now
        task.draw = launch_delay.first_draw(1 + job.unmade * task.stands_for_unmade, random.random())
        delay_launch(changes, task)


def own_lane(job: Job) -> str:
    """The key under which its tasks wait for a first run."""
    return Task(job=job, app=job.app_id, queue=job.queue, needs=job.needs(), has_own_lane=True).as_lane().key


def release(changes: UnitOfWork, job: Job, dependencies: Sequence[Dependency] = ()) -> None:
    """Begin the tasks that were held back."""
    if job.awaits_driver or job.behaviour.runs_together or changes.is_dry:
        return
    if job.behaviour.makes_tasks_lazily and job.lacks_key:  # one asks for the key, and the rest follow its grant
        for task in changes.tasks(1, job=job, state=State.PENDING, wait=Wait.HELD):
            begin(changes, task, dependencies)
        return
    if job.behaviour.makes_tasks_lazily:  # there may be a million of those that ran before
        rerun = job.tasks.filter(state=State.PENDING, wait=Wait.HELD, attempt_count__gt=0)
        if first_batch(rerun).update(wait="", lane=own_lane(job), parked=False, due_at=changes.now) == ROWS_AT_ONCE:
            job.has_deferred_work = True
            return
    over = [Wait.HELD] if job.lacks_key else [Wait.HELD, Wait.KEY]
    held = changes.tasks(BEGUN_AT_ONCE, job=job, state=State.PENDING, wait__in=over)
    for task in held:
        begin(changes, task, dependencies)
    job.has_deferred_work |= len(held) == BEGUN_AT_ONCE


def delay_launch(changes: UnitOfWork, task: Task) -> None:
    """Let the task wait out its launch delay. Running it now clears `wait_from`, which skips it."""
    longest = changes.policy(task.job)["launch.delay"] if task.wait_from else 0
    delay = longest * task.draw
    task.revisable = True
    task.message = f"Launch delay: {format_duration(delay)} of up to {format_duration(longest)}." if delay else ""
    wait_until(changes, task, (task.wait_from or changes.now) + timedelta(seconds=delay), Wait.LAUNCH_DELAY)


def wake(changes: UnitOfWork, task_ids: Sequence[int]) -> None:
    """Move on the tasks whose timer has run out."""
    for task in changes.tasks_by_id(task_ids):
        if task.job.is_finished or not (task.wake_at and task.wake_at <= changes.now):
            continue
        assert task.due_at
        if task.wait == Wait.NOT_BEFORE and not task.hurried:
            begin(changes, task)
        else:
            wait_until(changes, task, task.due_at, task.wait)


def park(task_ids: Collection[int]) -> dict[int, str]:
    """Returns the lanes of those that were still due. Their jobs need no lock, since no task changes its state."""
    due = Task.objects.filter(id__in=task_ids).select_for_update(skip_locked=True, no_key=True)
    lanes = {task: lane for task, lane in due.values_list("id", "lane") if lane}
    Task.objects.filter(id__in=lanes).update(parked=True)
    return lanes
