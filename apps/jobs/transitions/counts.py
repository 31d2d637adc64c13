"""Keeping the counts of jobs by queue and state."""

from collections import Counter
from collections.abc import Mapping

from apps.jobs.models import JobCount
from apps.jobs.queries.counts import Counts

_FOLDED_TOGETHER = 5000


def as_rows(changes: Mapping[tuple[str, str], int]) -> list[JobCount]:
    return [JobCount(queue=queue, state=state, change=change) for (queue, state), change in changes.items() if change]


def compact() -> None:
    """Replace the appended changes by their sums. It deletes by id, since rows may be added meanwhile."""
    rows = list(JobCount.objects.order_by("-id")[:_FOLDED_TOGETHER])
    sums: Counts = Counter()
    for row in rows:
        sums[row.queue, row.state] += row.change
    if len(sums) < len(rows):
        JobCount.objects.filter(id__in=[row.pk for row in rows]).delete()
        JobCount.objects.bulk_create(as_rows(sums))
