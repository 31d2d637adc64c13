"""The retry and backoff history across jobs, and the retries that wait now."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from django.db.models import Q, QuerySet

from apps.accounts.permissions import EVERYTHING, Access
from apps.failures.queries.selection import Selection
from apps.jobs.models import Attempt, Task, Wait
from apps.jobs.queries.counts import jobs_within, newest_id, queues_within
from apps.jobs.queries.served import add_served
from controlplane.core.outcomes import CHORD_UNLOCK, Outcome

_MOST_WAITING = 1000
_EPOCH, _TICK = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)
_POLLS = Q(app=CHORD_UNLOCK, outcome=Outcome.EXCEPTION, counted=False, cause=None)  # they are no failures
_COLUMNS = ("task", "number", "queue", "app", "worker", "outcome", "cause", "cause__line")


def _of_own_jobs(selection: Selection) -> Q:
    """By the queues' names, which an index can use."""
    return jobs_within(Access(selection.access.queues), "job__")


def _filters(selection: Selection) -> Q:
    """As `selection.condition`, without the reader's access, and in a form that needs no join with the jobs."""
    found = replace(selection, queue="", access=EVERYTHING).condition()
    if not selection.queue:
        return found
    within = queues_within(selection.queue)
    return found & (Q(queue__in=within) | Q(first_queue__gt="", first_queue__in=within))


def decided(selection: Selection, cause: int | None = None) -> QuerySet[Attempt]:
    """Those that ended within the window, the latest first."""
    wanted = _filters(selection) & _of_own_jobs(selection)
    rows = Attempt.objects.filter(wanted, selection.window.ends, decision__isnull=False)
    rows = rows.filter(job__lte=newest_id(selection.access)) if selection.access.queues else rows
    rows = rows.exclude(_POLLS)
    return (rows.filter(cause=cause) if cause else rows).order_by("-ended_at", "-id")


def cursor_of(attempt: Attempt) -> str:
    """Its place in `decided`, which outlasts the attempt."""
    assert attempt.ended_at
    return f"{(attempt.ended_at - _EPOCH) // _TICK}-{attempt.pk}"


def page_of(rows: QuerySet[Attempt], cursor: str, most: int) -> list[Attempt]:
    """The rows of `decided` that follow a cursor, or else the first, with the waits that were served."""
    if found := re.fullmatch("([0-9]{1,17})-([0-9]{1,18})", cursor):
        ended_at = _EPOCH + int(found[1]) * _TICK
        rows = rows.filter(ended_at__lte=ended_at).exclude(ended_at=ended_at, id__gte=int(found[2]))
    add_served(page := list(rows[:most]))
    return page


@dataclass(frozen=True, slots=True)
class WaitingRetries:
    """Counts of the tasks that wait for a retry, by queue, app, worker and cause."""

    count: int
    is_cut: bool
    groups: dict[str, list[tuple[str, int]]]
    causes: list[tuple[tuple[int, str], int]]  # (id, label), count


def waiting(selection: Selection, cause: int | None = None) -> WaitingRetries:
    """Those that are due first, by where they last failed and why."""
    timers = Task.objects.filter(wake_at__isnull=False, wait=Wait.RETRY_BACKOFF).order_by("wake_at")
    timers = timers.filter(_of_own_jobs(selection))
    soonest = set(timers.values_list("id", "attempt_count")[:_MOST_WAITING])
    theirs = Attempt.objects.filter(task__in=[task for task, _ in soonest]).values(*_COLUMNS)
    rows: list[Any] = [
        row
        for row in theirs.filter(_filters(selection)).exclude(_POLLS)
        if (row["task"], row["number"]) in soonest and cause in (None, row["cause"])
    ]
    groups = {name: Counter(row[name] for row in rows).most_common(5) for name in ("queue", "app", "worker")}
    causes = Counter((row["cause"], row["cause__line"] or row["outcome"]) for row in rows if row["cause"])
    return WaitingRetries(len(rows), len(soonest) == _MOST_WAITING, groups, causes.most_common(5))
