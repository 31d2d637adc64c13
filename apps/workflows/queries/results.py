"""The results of a run's steps."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.db.models import Sum, TextField
from django.db.models.functions import Cast, Length

from apps.jobs.models import Job, Task
from apps.jobs.queries import tasks

_TASKS_IN_A_SLICE = 2000
_TASKS_SHOWN = 20_000
_BYTES_SHOWN = 4 * 2**20


def in_slices(job: Job) -> Iterator[list[Any]]:
    """Those of a job's tasks in order, a few MiB at a time. A task that has none gives None."""
    start = 0
    while start < job.size:
        stop = min(job.size, start + tasks.count_that_fit(job, start, _TASKS_IN_A_SLICE))
        stored = dict(job.tasks.filter(index__gte=start, index__lt=stop).values_list("index", "result"))
        yield [stored.get(index) for index in range(start, stop)]
        start = stop


def that_fit(jobs: Sequence[Job]) -> dict[int, list[Any]]:
    """By job, each task's result. A job is left out if its results would make one answer too large."""
    tasks_left, bytes_left, measured = _TASKS_SHOWN, _BYTES_SHOWN, []
    for job in sorted(jobs, key=lambda job: job.size):
        if (tasks_left := tasks_left - job.size) >= 0:
            measured.append(job)
    by_job = Task.objects.without_driver().filter(job__in=measured).values_list("job")
    sizes = dict(by_job.annotate(size=Sum(Length(Cast("result", TextField())))))
    found: dict[int, list[Any]] = {}
    for job in sorted(measured, key=lambda job: sizes.get(job.pk) or 0):
        if (bytes_left := bytes_left - (sizes.get(job.pk) or 0)) >= 0:
            found[job.pk] = [None] * job.size
    stored = Task.objects.without_driver().filter(job__in=found, result__isnull=False)
    for job_id, index, result in stored.values_list("job", "index", "result"):
        if index < len(found[job_id]):
            found[job_id][index] = result
    return found
