"""How many jobs are in each state."""

from collections import Counter

from django.db.models import Sum

from apps.jobs.models import JobCount
from apps.queues.models import Queue
from controlplane.core.parsing import names

Counts = Counter[tuple[str, str]]  # by queue and state


def totals() -> Counts:
    rows = JobCount.objects.values_list("queue", "state").annotate(total=Sum("change"))
    return Counter({(queue, state): total for queue, state, total in rows if total})


def by_state(counts: Counts) -> Counter[str]:
    found: Counter[str] = Counter()
    for (_, state), count in counts.items():
        found[state] += count
    return found


def queues_within(queue: str) -> list[str]:
    """Also deleted ones that still have jobs. Given names, a query can use an index, which it cannot for a prefix."""
    known = {
        *JobCount.objects.values_list("queue", flat=True).distinct(),
        *Queue.objects.values_list("name", flat=True),
    }
    return [name for name in known if names.within(name, queue)]
