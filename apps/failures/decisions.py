"""The retry and backoff history across jobs, and the retries that wait now."""

from collections import Counter
from dataclasses import dataclass, replace

from django.db.models import F, QuerySet

from apps.failures.models import Cause
from apps.failures.selection import Selection
from apps.history.counts import queues_within
from apps.jobs.models import Attempt, Task, Wait

MOST_WAITING = 1000


def decided(selection: Selection, cause: int | None = None) -> QuerySet[Attempt]:
    """Newest first, and within the window."""
    edge = Attempt.objects.filter(assigned_at__lt=selection.since).order_by("-assigned_at").values_list("id", flat=True)
    rows = Attempt.objects.filter(
        replace(selection, queue="").condition(), decision__isnull=False, id__gt=edge.first() or 0
    )
    rows = rows.filter(queue__in=queues_within(selection.queue)) if selection.queue else rows
    return (rows.filter(cause=cause) if cause else rows).order_by("-id")


@dataclass(frozen=True, slots=True)
class Waiting:
    count: int
    groups: dict[str, list[tuple[str, int]]]
    causes: list[tuple[Cause, int]]


def waiting(selection: Selection, cause: int | None = None) -> Waiting:
    """Those that are due first, by where they last failed and why."""
    soonest = Task.objects.filter(wake_at__isnull=False, wait=Wait.RETRY_BACKOFF).order_by("wake_at")
    last = Attempt.objects.filter(
        selection.condition(), task__in=soonest.values("id")[:MOST_WAITING], number=F("task__attempt_count")
    )
    rows = list((last.filter(cause=cause) if cause else last).values("queue", "app", "worker", "cause"))
    groups = {name: Counter(str(row[name]) for row in rows).most_common(5) for name in ("queue", "app", "worker")}
    causes = Counter(row["cause"] for row in rows if row["cause"]).most_common(5)
    stored = Cause.objects.in_bulk([pk for pk, _ in causes])
    return Waiting(len(rows), groups, [(stored[pk], count) for pk, count in causes])
