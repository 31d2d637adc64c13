"""Deleting finished jobs once `history.retention` has passed, a bounded number of rows at a time."""

from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Any

from django.db.models import Q, QuerySet

from apps.jobs.models import (
    UNFINISHED,
    Attempt,
    Checkpoint,
    Dependency,
    Event,
    ItemPage,
    Job,
    LogChunk,
    Task,
    TaskKey,
)
from apps.jobs.transitions.counts import counted_as
from apps.jobs.transitions.unit_of_work import UnitOfWork
from apps.policies.models import Policy

_ROWS = 1000
_LOG_ROWS = 200  # each holds up to 256 KiB
_LOOK_AGAIN = timedelta(minutes=10)
_LOOK_AGAIN_FOR_RUN = timedelta(hours=1)  # a failed run may keep a thousand jobs for weeks


def reset_expiry(changes: UnitOfWork) -> None:
    """Work out again when the locked jobs are deleted, after an edit of `history.retention`."""
    for job in changes.jobs.values():
        if job.is_finished and not job.is_being_pruned:
            job.expires_at = changes.expiry(job)


def prune(changes: UnitOfWork, unsuccessful_runs: Callable[[set[int]], set[int]]) -> None:
    """A large job takes several calls. It cannot be retried from the first of them on.

    `unsuccessful_runs` picks, of some workflow runs, those that may still need their jobs.
    """
    reset_expiry(changes)  # the retention may have grown since it ended
    due = [job for job in changes.jobs.values() if job.expires_at and job.expires_at <= changes.now]
    # Without a parent that broke its condition, a retry of the dependant would simply run.
    relied_on = Dependency.objects.filter(Q(job__state__in=UNFINISHED) | Dependency.broken(), parent__in=due)
    needed = {
        *Attempt.objects.filter(job__in=due, ended_at=None).values_list("job", flat=True),
        *relied_on.values_list("parent", flat=True),
    }
    needed |= {job.pk for job in due if job.has_deferred_work or job.is_unsettled}
    runs = unsuccessful_runs({job.run for job in due if job.run})
    for job in due:
        job.is_being_pruned |= job.pk not in needed and job.run not in runs
        if not job.is_being_pruned:
            job.expires_at = changes.now + (_LOOK_AGAIN_FOR_RUN if job.run in runs else _LOOK_AGAIN)
    doomed = [job for job in due if job.is_being_pruned]
    attempts = list(Attempt.objects.filter(job__in=doomed).values_list("id", flat=True)[:_ROWS])
    if not _cleared([LogChunk.objects.filter(attempt__in=attempts)], _LOG_ROWS):
        return
    owned: list[Any] = [Event, Task, ItemPage, TaskKey, Checkpoint]
    Attempt.objects.filter(id__in=attempts).only("id").delete()
    tables = [model.objects.filter(job__in=doomed) for model in owned] + [Dependency.objects.filter(parent__in=doomed)]
    if len(attempts) < _ROWS and _cleared(tables, _ROWS):
        Policy.objects.filter(scope__in=[f"job:{job.pk}" for job in doomed]).delete()
        Job.objects.filter(id__in=[job.pk for job in doomed]).only("id").delete()
        changes.counts.subtract(map(counted_as, doomed))


def _cleared(tables: Iterable[QuerySet[Any]], most: int) -> bool:
    for rows in tables:
        ids = list(rows.values_list("id", flat=True)[:most])
        rows.model.objects.filter(id__in=ids).only("id").delete()
        if len(ids) == most:
            return False
    return True
