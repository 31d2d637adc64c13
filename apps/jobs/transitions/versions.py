"""Moves jobs that are not running to another version of their app."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from apps.catalog.models import Definition
from apps.jobs.models import WAITING, ItemPage, Job, State, Task
from apps.jobs.sql import bulk
from apps.jobs.transitions.keys import change_key
from apps.jobs.transitions.task_creation import group_lane_fields
from apps.jobs.transitions.unit_of_work import ROWS_AT_ONCE, UnitOfWork


@dataclass(slots=True)
class Move:
    """What a job will hold under other versions, checked already."""

    job: Job
    steps: list[tuple[Definition, Definition]] = field(default_factory=list)  # from and to, for its app and driver
    columns: dict[str, Any] = field(default_factory=dict)
    # Rows whose items the new parameters read differently, as when an integer has become a string.
    tasks: list[Task] = field(default_factory=list)
    pages: list[ItemPage] = field(default_factory=list)
    has_new_key: bool = False
    concurrency: dict[str, Any] | None = None


def move(changes: UnitOfWork, moves: Sequence[Move], by: str) -> None:
    """It may come before or after a retry by hand in the same unit of work."""
    with_new_needs = []
    for each in moves:
        job, needs = each.job, _needs(each.job)
        for name, value in each.columns.items():
            setattr(job, name, value)
        if _needs(job) != needs:
            job.set_aside_until = None
            with_new_needs.append(job)
        for old, new in each.steps:
            message = f"{by} moved it from version {old.number} to {new}."
            changes.note(job, "version", message, by=by, app=new.app_name, before=old.number, after=new.number)
            if old.parsed.celery_task not in (None, new.parsed.celery_task):  # its `self.retry()` names the old task
                job.attempts.filter(app=old.app_name).update(retry_envelope="")
    bulk.update([task for each in moves for task in each.tasks], ["own_params"])
    bulk.update([page for each in moves for page in each.pages], ["items"])
    # A retry gives the tasks of a finished job their needs, except in a group.
    _follow_needs(changes, [job for job in with_new_needs if not job.is_finished or job.behaviour.runs_together])
    for each in moves:
        if each.has_new_key:
            change_key(changes, each.job, each.concurrency)


def _needs(job: Job) -> list[dict[str, Any]]:
    return [job.needs(), *([job.needs(of_driver=True)] if job.driver else [])]


def _follow_needs(changes: UnitOfWork, jobs: list[Job]) -> None:
    tasks = changes.tasks(job__in=[job for job in jobs if job.made <= ROWS_AT_ONCE])
    for job in jobs:
        if job.made > ROWS_AT_ONCE:
            tasks += _update_fresh_tasks(changes, job)
    for task in tasks:
        job = task.job
        if task.state not in WAITING and not job.behaviour.runs_together:
            continue
        task.set_needs(job.needs(task.is_driver))
        if grown := task.spent.get("memory"):
            task.needs["memory"] = max(grown, task.needs.get("memory", 0))
        if "company_needs" in task.in_group:
            task.in_group = group_lane_fields(job)
        changes.move(task, task.state, lane=task.lane and task.as_lane().key, parked=False)


def _update_fresh_tasks(changes: UnitOfWork, job: Job) -> list[Task]:
    """With an UPDATE for each lane of the tasks that have not failed yet. Returns the other tasks."""
    fresh, needs = job.tasks.without_driver().filter(state=State.PENDING, spent={}), job.needs()
    for lane in list(fresh.values_list("lane", flat=True).distinct()):
        first = fresh.filter(lane=lane)[0]
        first.needs = needs
        fresh.filter(lane=lane).update(needs=needs, lane=lane and first.as_lane().key, parked=False)
    others = job.tasks.filter(state__in=WAITING).exclude(state=State.PENDING, spent={}, index__gte=0)
    ids = {*others.values_list("id", flat=True), *(task.pk for task in changes.moved_tasks(job))}
    return changes.tasks_by_id(ids)
