"""Creates task rows: a job's first, an array's next, a service's replicas, and those that a driver adds."""

from collections.abc import Sequence
from typing import Any

from apps.jobs.models import Attempt, ItemPage, Job, State, Task, TaskKey, Wait
from apps.jobs.queries import items
from apps.jobs.sql import bulk, rows
from apps.jobs.transitions import waits
from apps.jobs.transitions.unit_of_work import UnitOfWork
from controlplane.core.parsing.errors import BadValue
from controlplane.core.scheduling import launch_delay
from controlplane.core.scheduling.lanes import DRIVER

MAX_TASKS = 1_000_000


def new_task(job: Job, index: int) -> Task:
    """An unsaved task. Jobs that have not started share lanes, so a thousand like arrays cost a pass one lane."""
    has_own_lane = job.behaviour.has_many_tasks and not job.behaviour.runs_together and job.started_at is not None
    return rows.new(
        Task,
        job=job,
        index=index,
        app=job.driver["app"] if job.driver and index == DRIVER else job.app_id,
        queue=job.queue,
        priority=job.priority,
        needs=job.needs(of_driver=index == DRIVER),
        has_own_lane=has_own_lane and index != DRIVER,
        in_group=group_lane_fields(job) if job.behaviour.runs_together and index == first_index(job) else {},
    )


def make_replicas(job: Job) -> None:
    """The next batch of a service's rows. They are held back until `waits.release`."""
    added = [new_task(job, index) for index in range(job.made, min(job.size, job.made + waits.BEGUN_AT_ONCE))]
    for task in added:
        task.wait = Wait.HELD
    save_new(added)
    job.made += len(added)
    job.has_deferred_work |= job.unmade > 0


def give_own_lane(job: Job) -> None:
    """Move a service's waiting replicas to a lane of their own, when the first of them starts."""
    sharing = job.tasks.without_driver().filter(state=State.PENDING, has_own_lane=False)
    sharing.exclude(lane=None).update(lane=waits.own_lane(job), parked=False, has_own_lane=True)
    sharing.update(has_own_lane=True)


def first_index(job: Job) -> int:
    return DRIVER if job.driver else 0


def group_lane_fields(job: Job) -> dict[str, Any]:
    """The Lane fields by which a group's first task asks for room for all members."""
    return {"company": job.size - (not job.driver), "company_needs": job.needs(), "company_app": job.app_id}


def next_array_task(changes: UnitOfWork, task: Task) -> Task:
    """An unsaved row for an array's next task. It takes over from `task` as the one that queues for the rest."""
    job = task.job
    following = rows.new(Task, job=job, index=job.made, queue=job.queue, priority=job.priority, has_own_lane=True)
    following.app, following.needs = task.app, task.needs
    following.wait_from, following.draw = task.wait_from, launch_delay.next_draw(task.draw, job.unmade)
    job.made += 1
    waits.delay_launch(changes, following)
    return following


def save_new(tasks: Sequence[Task]) -> None:
    by_job: dict[Job, list[Task]] = {}
    for task in tasks:
        by_job.setdefault(task.job, []).append(task)
    for job, own in by_job.items():
        items.fill(job, own)
    bulk.insert(tasks)


def added_by(call: str) -> int | None:
    """How many tasks a driver's call has added, if it has arrived before."""
    pages = ItemPage.objects.filter(call=call).values_list("start", "end")
    return sum(end - start for start, end in pages) if pages else None


def require_open(job: Job, attempt: Attempt) -> None:
    if not attempt.is_driver or not job.behaviour.makes_tasks_lazily:
        raise BadValue("Only the driver of an open array may add tasks.")
    if job.is_finished or not job.attempts.filter(id=attempt.pk, ended_at=None, stop="").exists():
        raise BadValue("This driver has been stopped.")
    if not job.is_open:
        raise BadValue('This array is not open. Submit it with "array": {"open": true}.')


def add(changes: UnitOfWork, attempt: Attempt, call: str, fresh: list[dict[str, Any]], keys: Sequence[str]) -> int:
    """Add a driver's tasks, whose parameters have been checked, all or none. Returns how many were new."""
    require_open(job := changes.jobs[attempt.job_id], attempt)
    by_key: dict[str, dict[str, Any]] = {}
    if keys:
        known = set(TaskKey.objects.filter(job=job, key__in=keys).values_list("key", flat=True))
        for key, item in zip(keys, fresh, strict=True):
            if key not in known:
                by_key.setdefault(key, item)
        fresh = list(by_key.values())
    if job.size + len(fresh) > MAX_TASKS:
        raise BadValue(f"The array has {job.size:,} tasks, so {len(fresh):,} more would pass {MAX_TASKS:,}.")
    if fresh:
        bulk.insert([rows.new(TaskKey, job=job, key=key) for key in by_key])
        bulk.insert(items.pages(job, job.size, fresh, call))
        _lengthen(changes, job, len(fresh))
    return len(fresh)


def _lengthen(changes: UnitOfWork, job: Job, count: int) -> None:
    job.size, job.has_items = job.size + count, True
    job.counts = job.counts | {State.PENDING: job.count(State.PENDING) + count}
    last = next((task for task in changes.tasks(job=job, index=job.made - 1) if task.stands_for_unmade), None)
    if last is None:
        job.made += 1
        waits.begin(changes, task := new_task(job, job.made - 1))
        save_new([task])
    elif last.lane and last.due_at:
        waits.wait_until(changes, last, last.due_at, "")  # to count those that follow it again
