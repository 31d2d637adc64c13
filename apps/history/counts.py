"""How many jobs are in each state."""

from collections import Counter
from collections.abc import Mapping

from django.db.models import Sum

from apps.common import bulk
from apps.common.rows import new
from apps.history.models import JobCount
from apps.queues.models import Queue
from controlplane.core.parsing import names

Counts = Counter[tuple[str, str]]  # by queue and state

_FOLDED_TOGETHER = 5000


def as_rows(changes: Mapping[tuple[str, str], int]) -> list[JobCount]:
    return [
        new(JobCount, queue=queue, state=state, change=change) for (queue, state), change in changes.items() if change
    ]


def totals() -> Counts:
    rows = JobCount.objects.values_list("queue", "state").annotate(total=Sum("change"))
    return Counter({(queue, state): total for queue, state, total in rows if total})


def by_state(counts: Counts) -> Counter[str]:
    found: Counter[str] = Counter()
    for (_, state), count in counts.items():
        found[state] += count
    return found


def fold() -> None:
    """By id, since rows may be added meanwhile. Only the leader does this."""
    rows = list(JobCount.objects.order_by("-id")[:_FOLDED_TOGETHER])
    sums: Counts = Counter()
    for row in rows:
        sums[row.queue, row.state] += row.change
    if len(sums) < len(rows):
        JobCount.objects.filter(id__in=[row.pk for row in rows]).delete()
        bulk.insert(as_rows(sums))


def queues_within(queue: str) -> list[str]:
    """Also deleted ones that still have jobs. Given names, a query can use an index, which it cannot for a prefix."""
    known = {
        *JobCount.objects.values_list("queue", flat=True).distinct(),
        *Queue.objects.values_list("name", flat=True),
    }
    return [name for name in known if names.within(name, queue)]
