"""Advances waiting work: tasks whose delay is over, jobs whose dependencies have ended, and deferred changes."""

from datetime import datetime
from operator import itemgetter
from typing import Any

from django.db.models import QuerySet

from apps.jobs.models import Dependency, Job, Task
from apps.jobs.transitions import deferred, dependencies, waits
from apps.scheduler.scheduler_pass import SchedulerPass

_BATCH = 500
_LATEST = 50


def wake_tasks(current: SchedulerPass) -> datetime | None:
    """Returns when the next timer runs out."""
    if (first := current.pending.next_timer) is None or first > current.now:
        return first
    timed = Task.objects.filter(wake_at__lte=current.now).exclude(job__in=current.skipped_jobs)
    due = oldest_and_latest(timed.order_by("wake_at").values_list("id", "job"))
    current.change_jobs(due, itemgetter(1), lambda changes, batch: waits.wake(changes, [task for task, _ in batch]))
    return current.pending.next_timer


def resolve_dependencies(current: SchedulerPass) -> None:
    if not current.pending.dependencies:
        return
    unheeded = Dependency.objects.filter(unheeded=True).exclude(job__in=current.skipped_jobs)
    jobs = sorted(set(oldest_and_latest(unheeded.order_by("id").values_list("job", flat=True))))
    # A job that has just failed may have dependants of its own.
    current.has_more_work |= bool(
        current.change_jobs(jobs, int, lambda changes, _: dependencies.apply_dependencies(changes))
    )


def continue_deferred_work(current: SchedulerPass) -> None:
    """Do the next part of the changes that were too large for one transaction."""
    if current.pending.deferred_work:
        jobs = Job.objects.filter(has_deferred_work=True).order_by("id").values_list("id", flat=True)
        done = current.change_jobs(list(jobs[:_BATCH]), int, lambda changes, _: deferred.run_batch(changes))
        current.has_more_work |= bool(done)


def oldest_and_latest(rows: QuerySet[Any, Any], most: int = _BATCH) -> list[Any]:
    """A few from the back as well, so that nobody's job waits for the whole of another's flood."""
    oldest = list(rows[:most])
    return list(dict.fromkeys([*oldest, *rows.reverse()[:_LATEST]])) if len(oldest) == most else oldest
