"""The due tasks, read lane by lane and only as far as they are needed."""

from collections.abc import Callable, Iterator

from django.db.models import QuerySet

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
    SELECT task.id, job_id, lane, priority, failed_on, queue, needs, stay_on, leave, may_return
    FROM firsts JOIN jobs_task task ON task.id = firsts.id
"""


def lines(depth: int, on_error: Callable[[int, Exception], None] | None = None, parked: bool = False) -> list[Line]:
    """Every lane with a due task. `depth` bounds how many tasks of one lane can be read."""
    found = []
    for task in Task.objects.raw(_FIRST_OF_EACH_LANE, [parked, parked]):
        try:
            first = _candidate(task.pk, task.job_id, task.priority, task.failed_on)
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
    for row in others.values_list("id", "job", "priority", "failed_on")[: max(0, depth - 1)]:
        try:
            yield _candidate(*row)
        except Exception as error:
            if on_error:
                on_error(row[1], error)


def _candidate(task: int, job: int, priority: int, failed_on: list[list[str]]) -> Candidate:
    return Candidate(task, job, priority, tuple((worker, host) for worker, host in failed_on))
