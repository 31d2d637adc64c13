"""How many jobs are in each state."""

from collections import Counter

from django.db.models import OuterRef, Q, Subquery, Sum

from apps.accounts.permissions import Access
from apps.common.lookups import in_subtrees
from apps.jobs.models import Job, JobCount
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


def newest_id(access: Access) -> int:
    """No job that may be seen has a higher id. Without that bound, a list of old queues walks all the newer jobs."""
    if access.queues is None:
        return Job.objects.order_by("-id").values_list("id", flat=True).first() or 0
    # A range and this order leave PostgreSQL only the index of queues; with `=` it may walk the ids.
    own = Job.objects.filter(queue__gte=OuterRef("queue"), queue__lte=OuterRef("queue")).order_by("-queue", "-id")
    latest = JobCount.objects.filter(access.rows(app=None)).values_list(Subquery(own.values("id")[:1]), flat=True)
    return max(filter(None, latest), default=0)
