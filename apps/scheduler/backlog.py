"""The due tasks, read lane by lane and only as far as they are needed."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

import msgspec
from django.db.models import QuerySet

from apps.common import rows
from apps.common.statements import fetch
from apps.jobs.models import Task
from controlplane.core.lanes import Candidate
from controlplane.core.planner import Line

ORDER = ("-priority", "job_id", "id")

# Hops from each lane's first task to the next lane's, so the cost follows the lanes, not the tasks.
_FIRST_OF_EACH_LANE = """
    WITH RECURSIVE firsts(id) AS (
        SELECT (
            SELECT id FROM jobs_task WHERE lane IS NOT NULL AND parked = %s
            ORDER BY lane, priority DESC, job_id, id LIMIT 1
        )
        UNION ALL
        SELECT (
            SELECT id FROM jobs_task WHERE lane IS NOT NULL AND parked = %s AND lane > previous.lane
            ORDER BY lane, priority DESC, job_id, id LIMIT 1
        )
        FROM firsts JOIN jobs_task previous ON previous.id = firsts.id
    )
    SELECT id FROM firsts
"""
_CANDIDATES = """
    SELECT task.id, job_id, task.priority, failed_on, following, max_running, is_capped, CAST(due_at AS text)
    FROM jobs_task task JOIN jobs_job job ON job.id = job_id
"""
OnError = Callable[[int, Exception], None]


def lines(depth: Callable[[], int] = int, on_error: OnError | None = None, parked: bool = False) -> list[Line]:
    """Every lane with a due task. `depth` is asked how many tasks of a lane may be read, once its second is needed."""
    ids = [task for (task,) in fetch(_FIRST_OF_EACH_LANE, [parked, parked]) if task]
    firsts = fetch(f"{_CANDIDATES} WHERE {rows.one_of('task.id')}", [rows.listed(ids)]) if ids else []
    by_id, found = {row[0]: row for row in firsts}, []
    for task in rows.among(Task, "id", ids):
        try:
            if task.lane and task.pk in by_id:  # someone may have moved it on between these queries
                found.append(Line(task.as_lane(), _read(*by_id[task.pk]), _rest(task, depth, on_error)))
        except Exception as error:
            if on_error:
                on_error(task.job_id, error)
    return found


def in_lane(key: str | None) -> QuerySet[Task]:
    # `parked=False` would be written as NOT parked, for which SQLite uses no index.
    return Task.objects.filter(parked__in=[False], lane=key).order_by(*ORDER)


def _rest(first: Task, depth: Callable[[], int], on_error: OnError | None) -> Iterator[Candidate]:
    others = (
        f"{_CANDIDATES} WHERE parked = %s AND lane = %s AND task.id <> %s ORDER BY task.priority DESC, job_id, task.id"
    )
    for row in fetch(f"{others} LIMIT %s", [False, first.lane, first.pk, max(0, depth() - 1)]):
        try:
            yield _read(*row)
        except Exception as error:
            if on_error:
                on_error(row[1], error)


def _read(
    task: int, job: int, priority: int, failed_on: str, following: int, most: int, capped: bool, due: Any
) -> Candidate:
    return _candidate(task, job, priority, msgspec.json.decode(failed_on), following, most, capped, rows.moment(due))


def alone(task: Task) -> Candidate:
    """Without the tasks that follow it. Its job must be loaded."""
    assert task.due_at
    job = task.job
    return _candidate(task.pk, job.pk, task.priority, task.failed_on, 0, job.max_running, job.is_capped, task.due_at)


def _candidate(
    task: int,
    job: int,
    priority: int,
    failed_on: list[list[str]],
    following: int,
    most: int | None,
    is_capped: bool,
    due_at: datetime,
) -> Candidate:
    places = tuple((worker, host) for worker, host in failed_on)
    return Candidate(task, job, priority, places, following, 0 if is_capped else most, due_at.timestamp())
