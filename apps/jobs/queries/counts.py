"""How many jobs are in each state."""

from collections import Counter

from django.db.models import Q, Sum

from apps.accounts.permissions import Access
from apps.common.lookups import in_subtrees
from apps.jobs.models import JobCount
from apps.queues.models import Queue

Counts = Counter[tuple[str, str]]  # by queue and state


def totals(access: Access) -> Counts:
    rows = JobCount.objects.filter(access.rows(app=None)).values_list("queue", "state").annotate(total=Sum("change"))
    return Counter({(queue, state): total for queue, state, total in rows if total})


def by_state(counts: Counts) -> Counter[str]:
    found: Counter[str] = Counter()
    for (_, state), count in counts.items():
        found[state] += count
    return found


def queues_within(*tops: str) -> list[str]:
    """Also deleted ones that still have jobs. Given names, a query can use an index, which it cannot for a prefix."""
    counted = JobCount.objects.filter(in_subtrees(tops)).values_list("queue", flat=True)
    return list(counted.union(Queue.objects.filter(in_subtrees(tops, "name")).values_list("name", flat=True)))


def jobs_within(access: Access, job: str = "") -> Q:
    """As `access.rows`, for lists that need the index. With job="job__" it is for rows that belong to jobs."""
    of_apps = access.rows(queue=None, app=f"{job}app")
    return of_apps if access.queues is None else of_apps & Q(**{f"{job}queue__in": queues_within(*access.queues)})
