"""Deletes old statistics, and the other history that belongs to no job."""

from datetime import datetime, timedelta
from typing import Any

from django.contrib.sessions.models import Session
from django.db.models import QuerySet

from apps.common.slots import MINUTES_KEPT
from apps.failures.models import Cause, Sighting, Tally
from apps.history.models import Activity, RetryTally
from apps.jobs.models import BulkAction, Revocation
from apps.trends.models import Timing
from apps.usage.models import HOURS_KEPT, Usage
from apps.workers.models import Quarantine, TaskList, Worker
from controlplane.core.parsing.units import DAY, HOUR, MINUTE

_ROWS = 2000
_LONGEST_CHART = timedelta(days=8)


def prune(now: datetime, retention: float | None) -> None:
    """By the global retention, but never sooner than the charts need."""
    old: list[QuerySet[Any]] = [
        Activity.objects.filter(of__in=Activity.Of.values, span=MINUTE, slot__lt=now - MINUTES_KEPT),
        Tally.objects.filter(span=MINUTE, slot__lt=now - MINUTES_KEPT),
        RetryTally.objects.filter(span=MINUTE, slot__lt=now - MINUTES_KEPT),
        Timing.objects.filter(span=MINUTE, slot__lt=now - MINUTES_KEPT),
        Usage.objects.filter(span=HOUR, slot__lt=now - HOURS_KEPT),
        Session.objects.filter(expire_date__lt=now),  # each sign-on that is begun leaves one
    ]
    Revocation.objects.filter(created_at__lt=now - Revocation.KEPT_FOR).delete()
    in_use = {offer.get("task_list", "") for offer in Worker.objects.values_list("offer", flat=True)}
    TaskList.objects.exclude(digest__in=in_use).delete()
    if retention is not None:
        before = now - max(timedelta(seconds=retention), _LONGEST_CHART)
        old += [
            Activity.objects.filter(of__in=Activity.Of.values, span=HOUR, slot__lt=before),
            Tally.objects.filter(span=HOUR, slot__lt=before),
            RetryTally.objects.filter(span=HOUR, slot__lt=before),
            Timing.objects.filter(span=HOUR, slot__lt=before),
            Timing.objects.filter(span=DAY, slot__lt=before - timedelta(days=1)),
            Sighting.objects.filter(last_seen__lt=before),
            Cause.objects.filter(last_seen__lt=before),
            BulkAction.objects.filter(finished_at__lt=before),
            Quarantine.objects.filter(ended_at__lt=before),
            # A container's worker has a new name at each start.
            Worker.objects.filter(seen_at__lt=now - _LONGEST_CHART, drained=False).exclude(presence="online"),
        ]
    for rows in old:
        rows.model.objects.filter(pk__in=list(rows.values_list("pk", flat=True)[:_ROWS])).delete()
