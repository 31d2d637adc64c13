"""Which jobs a paused queue keeps from starting."""

from collections import Counter

from django.db.models import Count, QuerySet

from apps.common.lookups import in_subtrees
from apps.jobs.models import WAITING, Job, Task
from apps.queues.models import Queue
from controlplane.core.parsing import names


def held_by_pauses(jobs: QuerySet[Job]) -> Counter[str]:
    """By the paused queue. A finished job counts if a retry of it would be held."""
    held: Counter[str] = Counter()
    if paused := set(Queue.objects.filter(state=Queue.State.PAUSED).values_list("name", flat=True)):
        waiting = Task.objects.filter(in_subtrees(paused), job__in=jobs, state__in=WAITING).values_list("queue")
        ended = jobs.filter(in_subtrees(paused)).exclude(ended_at=None).order_by().values_list("queue")
        for queue, count in (*waiting.annotate(Count("job", distinct=True)), *ended.annotate(Count("id"))):
            held[next(name for name in names.lineage(queue) if name in paused)] += count
    return held
