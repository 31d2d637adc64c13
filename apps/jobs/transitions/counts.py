"""Keeping the counts of jobs by queue and state."""

from collections import Counter
from collections.abc import Mapping

from apps.common import bulk
from apps.common.rows import new
from apps.jobs.models import JobCount
from apps.jobs.queries.counts import Counts

_FOLDED_TOGETHER = 5000


def as_rows(changes: Mapping[tuple[str, str], int]) -> list[JobCount]:
    return [
        new(JobCount, queue=queue, state=state, change=change) for (queue, state), change in changes.items() if change
    ]


def fold() -> None:
    """By id, since rows may be added meanwhile. Only the leader does this."""
    rows = list(JobCount.objects.order_by("-id")[:_FOLDED_TOGETHER])
    sums: Counts = Counter()
    for row in rows:
        sums[row.queue, row.state] += row.change
    if len(sums) < len(rows):
        JobCount.objects.filter(id__in=[row.pk for row in rows]).delete()
        bulk.insert(as_rows(sums))
