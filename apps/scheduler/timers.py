"""Duty: move on the tasks whose time has come or whose dependencies have ended, and carry on deferred work."""

from datetime import datetime
from operator import itemgetter
from typing import Any

from django.db.models import QuerySet

from apps.jobs.models import Dependency, Job, Task
from apps.jobs.transitions import deferred, waits
from apps.scheduler.scheduler_pass import SchedulerPass

_BATCH = 500
_LATEST = 50


def wake_tasks(current: SchedulerPass) -> datetime | None:
    """Returns when the next timer runs out."""
    if (first := current.pending.next_timer) is None or first > current.now:
        return first
    timed = Task.objects.filter(wake_at__lte=current.now).exclude(job__in=current.passed_over)
    due = _oldest_and_latest(timed.order_by("wake_at").values_list("id", "job"))
    current.change(due, itemgetter(1), lambda changes, batch: waits.wake(changes, [task for task, _ in batch]))
    return current.pending.next_timer


def heed_dependencies(current: SchedulerPass) -> None:
    if not current.pending.dependencies:
        return
    unheeded = Dependency.objects.filter(unheeded=True).exclude(job__in=current.passed_over)
    jobs = sorted(set(_oldest_and_latest(unheeded.order_by("id").values_list("job", flat=True))))
    # A job that has just failed may have dependants of its own.
    current.unfinished |= bool(current.change(jobs, int, lambda changes, _: waits.heed_dependencies(changes)))


def carry_on_deferred(current: SchedulerPass) -> None:
    if current.pending.deferred_work:
        jobs = Job.objects.filter(has_deferred_work=True).order_by("id").values_list("id", flat=True)
        done = current.change(list(jobs[:_BATCH]), int, lambda changes, _: deferred.carry_on(changes))
        current.unfinished |= bool(done)


def _oldest_and_latest(rows: QuerySet[Any, Any]) -> list[Any]:
    """A few from the back as well, so that nobody's job waits for the whole of another's flood."""
    oldest = list(rows[:_BATCH])
    return list(dict.fromkeys([*oldest, *rows.reverse()[:_LATEST]])) if len(oldest) == _BATCH else oldest
