"""From waiting to due."""

import random
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from apps.jobs.models import Dependency, Job, State, Task, Wait
from apps.jobs.queries.stats import deadline_at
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
    patience = changes.policy(task.job)["retry.reput_patience"] if task.leave else None
    patient_until = None if patience is None else due_at + timedelta(seconds=patience)
    task.may_return = patient_until is not None and patient_until <= changes.now
    task.revisable &= wait != Wait.LAUNCH_DELAY
    wake_at = None if task.may_return else patient_until
    if task.job.behaviour.runs_together and not task.job.allocating_since:
        task.job.allocating_since = changes.now
        task.job.deadline_at = deadline_at(task.job, changes.policy(task.job))
    task.following = _due_with(changes, task) if task.stands_for_unmade else 0
    changes.move(task, State.PENDING, lane=task.as_lane().key, parked=False, wait="", due_at=due_at, wake_at=wake_at)


def _due_with(changes: UnitOfWork, task: Task) -> int:
    longest = changes.policy(task.job)["launch.delay"]
    elapsed = (changes.now - task.wait_from).total_seconds() / longest if longest and task.wait_from else 1
    return launch_delay.due_after(task.draw, task.job.unmade, elapsed)


def begin(changes: UnitOfWork, task: Task, dependencies: Sequence[Dependency] = ()) -> None:
    """Take a task toward its first attempt: through its driver, dependencies, `not_before` and the launch delay."""
    changes.move(task, State.PENDING, **NOT_WAITING)
    job = task.job
    if not task.is_driver and (job.awaits_driver or (job.behaviour.runs_together and task.index > 0)):
        task.wait = Wait.HELD
    elif any(not dependency.result or dependency.is_broken for dependency in dependencies):
        task.wait = Wait.DEPENDENCY
    elif job.not_before and job.not_before > changes.now and not job.started_at:
        task.message = f"It may not start before {job.not_before:%Y-%m-%d %H:%M:%S} UTC."
        wait_until(changes, task, job.not_before, Wait.NOT_BEFORE)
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
    if job.behaviour.makes_tasks_lazily:  # there may be a million of those that ran before
        rerun = job.tasks.filter(state=State.PENDING, wait=Wait.HELD, attempt_count__gt=0)
        if first_batch(rerun).update(wait="", lane=own_lane(job), parked=False, due_at=changes.now) == ROWS_AT_ONCE:
            job.has_deferred_work = True
            return
    held = changes.tasks(BEGUN_AT_ONCE, job=job, state=State.PENDING, wait=Wait.HELD)
    for task in held:
        begin(changes, task, dependencies)
    job.has_deferred_work |= len(held) == BEGUN_AT_ONCE


def delay_launch(changes: UnitOfWork, task: Task) -> None:
    """A task has no `wait_from` once someone has skipped its array's delay."""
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


def heed_dependencies(changes: UnitOfWork) -> None:
    """Start or fail the locked jobs, as the ends of the jobs that they wait for demand."""
    by_job: dict[int, list[Dependency]] = {}
    for dependency in Dependency.objects.filter(job__in=changes.jobs).order_by("id"):
        by_job.setdefault(dependency.job_id, []).append(dependency)
    # Only those read above: a parent may end at any moment.
    read = [dependency.pk for listed in by_job.values() for dependency in listed if dependency.unheeded]
    Dependency.objects.filter(id__in=read).update(unheeded=False)
    blocked: dict[Job, list[Task]] = {}
    services = [job.pk for job in changes.jobs.values() if job.behaviour.is_scalable]
    waiting = Task.objects.filter(job__in=changes.jobs, wait=Wait.DEPENDENCY).exclude(job__in=services, index__gt=0)
    for task in changes.tasks_by_id(list(waiting.values_list("id", flat=True))):
        if not task.job.is_finished:
            blocked.setdefault(task.job, []).append(task)
    for job, tasks in blocked.items():
        dependencies = by_job.get(job.pk, [])
        if not fail_if_broken(changes, job, dependencies) and all(d.result for d in dependencies):
            changes.note(job, "released", "Every job that it depends on has ended as it required.")
            for task in tasks:
                begin(changes, task)
            if job.behaviour.is_scalable:  # its other replicas follow in batches
                held = job.tasks.filter(wait=Wait.DEPENDENCY, index__gt=0).update(wait=Wait.HELD)
                job.has_deferred_work |= bool(held)


def fail_if_broken(changes: UnitOfWork, job: Job, dependencies: Sequence[Dependency]) -> bool:
    broken = next((dependency for dependency in dependencies if dependency.is_broken), None)
    if broken and not job.is_finished:
        ended = "was cancelled" if broken.result == State.CANCELLED else broken.result
        message = f"It needed the {broken.on} of job {broken.parent_id}, which {ended}."
        changes.end(job, State.FAILED, "dependency_failed", message, parent=broken.parent_id)
    return broken is not None


def note_result(dependency: Dependency, parent: Job) -> None:
    """Bring a dependency up to date with its parent, which must be locked."""
    dependency.result = parent.state if parent.is_over else ""
    dependency.unheeded = dependency.is_broken
    parent.has_dependants = True
