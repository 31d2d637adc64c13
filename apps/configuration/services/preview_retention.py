"""How many finished jobs a shorter `history.retention` would delete."""

from collections import defaultdict
from datetime import datetime, timedelta

from django.db.models import Min, Q, QuerySet

from apps.jobs.models import Job
from apps.policies.queries import PolicyResolver

RETENTION = "history.retention"
_COUNTED_TOGETHER = 400  # SQLite refuses a condition of 1,000 alternatives


def jobs_expiring(scope: str, jobs: QuerySet[Job], proposed: PolicyResolver, now: datetime) -> int:
    """Those that others still need are counted too, though they are kept until then."""
    kept = jobs.filter(ended_at__isnull=False).exclude(expires_at__lte=now)
    if scope.startswith("job:"):
        return sum(_is_past(job.ended_at, proposed.for_job(job)[RETENTION], now) for job in kept)
    groups: dict[tuple[float, bool], list[Q]] = defaultdict(list)
    for queue, app, first in kept.values_list("queue", "app").annotate(Min("ended_at")).order_by():
        policy = proposed.inherited(queue, app)
        if _is_past(first, policy[RETENTION], now):
            groups[policy[RETENTION], RETENTION in policy.locks].append(Q(queue=queue, app=app))
    total = 0
    for (retention, is_locked), own in groups.items():
        past = kept.filter(ended_at__lte=now - timedelta(seconds=retention))
        past = past if is_locked else past.exclude(policy__has_key=RETENTION)
        for start in range(0, len(own), _COUNTED_TOGETHER):
            total += past.filter(Q(*own[start : start + _COUNTED_TOGETHER], _connector=Q.OR)).count()
    return total


def _is_past(ended_at: datetime | None, retention: float | None, now: datetime) -> bool:
    return bool(ended_at and retention and (now - ended_at).total_seconds() >= retention)
