"""Duty: move on the tasks whose time has come, or whose dependencies have ended."""

from datetime import datetime
from itertools import accumulate
from operator import itemgetter

from apps.jobs.models import Dependency, Task
from apps.jobs.transitions import waits
from apps.scheduler.context import Pass

_BATCH = 500


def wake_tasks(current: Pass) -> datetime | None:
    """Returns when the next timer runs out."""
    timers = Task.objects.filter(wake_at__isnull=False).order_by("wake_at")
    first: datetime | None = timers.values_list("wake_at", flat=True).first()
    if first is None or first > current.now:
        return first
    due = list(timers.filter(wake_at__lte=current.now).values_list("id", "job")[:_BATCH])
    current.change(due, itemgetter(1), lambda changes, batch: waits.wake(changes, [task for task, _ in batch]))
    return timers.values_list("wake_at", flat=True).first()


def heed_dependencies(current: Pass) -> None:
    rows = dict(Dependency.objects.filter(unheeded=True).order_by("id").values_list("job", "job__made")[:_BATCH])
    before = accumulate(rows.values(), initial=0)
    jobs = [job for job, tasks in zip(rows, before, strict=False) if tasks < _BATCH]
    current.change(sorted(jobs), int, lambda changes, _: waits.heed_dependencies(changes))
    current.unfinished |= bool(jobs)  # a job that has just failed may have dependants of its own
