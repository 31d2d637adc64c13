"""The due tasks, read lane by lane and only as far as they are needed."""

from collections.abc import Callable, Iterator
from datetime import datetime

from django.db.models import QuerySet

from apps.jobs.models import Task
from controlplane.core.lanes import Candidate
from controlplane.core.planner import Line

ORDER = ("-priority", "job_id", "id")
_CANDIDATE = ("id", "job_id", "priority", "failed_on", "following", "job__max_running", "job__is_capped", "due_at")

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
    SELECT task.id, job_id, lane, task.priority, failed_on, following, task.queue, needs, stay_on, leave, may_return,
        has_own_lane, app, in_group, due_at, "index", job.max_running, job.is_capped
    FROM firsts JOIN jobs_task task ON task.id = firsts.id JOIN jobs_job job ON job.id = job_id
"""


def lines(depth: int, on_error: Callable[[int, Exception], None] | None = None, parked: bool = False) -> list[Line]:
    """Every lane with a due task. `depth` bounds how many tasks of one lane can be read."""
    found = []
    for task in Task.objects.raw(_FIRST_OF_EACH_LANE, [parked, parked]):
        try:
            first = _candidate(*(getattr(task, column.removeprefix("job__")) for column in _CANDIDATE))
            found.append(Line(task.as_lane(), first, _rest(task, depth, on_error)))
        except Exception as error:
            if on_error:
                on_error(task.job_id, error)
    return found


def in_lane(key: str | None) -> QuerySet[Task]:
    # `parked=False` would be written as NOT parked, for which SQLite uses no index.
    return Task.objects.filter(parked__in=[False], lane=key).order_by(*ORDER)


def _rest(first: Task, depth: int, on_error: Callable[[int, Exception], None] | None) -> Iterator[Candidate]:
    others = in_lane(first.lane).exclude(id=first.pk)
    for row in others.values_list(*_CANDIDATE)[: max(0, depth - 1)]:
        try:
            yield _candidate(*row)
        except Exception as error:
            if on_error:
                on_error(row[1], error)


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
