"""The due tasks, read lane by lane and only as far as they are needed."""

from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from django.db.models import QuerySet

from apps.jobs.models import Task
from apps.jobs.sql import lanes, rows
from controlplane.core.scheduling.lanes import Candidate
from controlplane.core.scheduling.planner import LaneTasks

ORDER = ("-priority", "job_id", "id")

OnError = Callable[[int, Exception], None]


class LaneHead(NamedTuple):
    """A lane's first task, as far as it is cheap to read."""

    task: int
    lane: str
    queue: str
    priority: int
    job: int
    due_at: str

    @property
    def due_since(self) -> float:
        return rows.to_datetime(self.due_at).timestamp()


def heads(parked: bool = False, after: str = "", most: int = 2**31 - 1) -> list[LaneHead]:
    """In the order of their lanes' keys."""
    return list(map(LaneHead._make, lanes.heads(parked, after, most)))


def fronts() -> dict[str, float]:
    """By queue, since when the oldest first task of its lanes has been due."""
    found: dict[str, float] = {}
    for head in heads() + heads(parked=True):
        found[head.queue] = min(head.due_since, found.get(head.queue, head.due_since))
    return found


def lines(parked: bool = False) -> list[LaneTasks]:
    """Every lane with a due task, and its first."""
    return lines_from([head.task for head in heads(parked)])


def lines_from(
    ids: Collection[int], depth: Callable[[], int] = int, on_error: OnError | None = None
) -> list[LaneTasks]:
    """The lanes that these tasks lead. `depth` is asked how many of a lane may be read, once its second is needed."""
    by_id, found = {row[0]: row for row in lanes.candidates(ids)}, []
    for task in rows.by_id(Task, ids):
        try:
            if task.lane and task.pk in by_id:  # someone may have moved it on between these queries
                found.append(LaneTasks(task.as_lane(), _read(*by_id[task.pk]), _rest(task, depth, on_error)))
        except Exception as error:
            if on_error:
                on_error(task.job_id, error)
    return found


def in_lane(key: str | None, parked: bool = False) -> QuerySet[Task]:
    # `parked=False` would be written as NOT parked, for which SQLite uses no index.
    return Task.objects.filter(parked__in=[parked], lane=key).order_by(*ORDER)


def _rest(first: Task, depth: Callable[[], int], on_error: OnError | None) -> Iterator[Candidate]:
    for row in lanes.candidates_behind(first, max(0, depth() - 1)):
        try:
            yield _read(*row)
        except Exception as error:
            if on_error:
                on_error(row[1], error)


def _read(
    task: int, job: int, priority: int, failed_on: str, following: int, most: int, capped: bool, due: Any
) -> Candidate:
    return _candidate(
        task, job, priority, msgspec.json.decode(failed_on), following, most, capped, rows.to_datetime(due)
    )


def as_candidate(task: Task) -> Candidate:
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
