"""Whether queues accept more jobs."""

from collections import Counter
from collections.abc import Iterable

from django.db.models import Q

from apps.common.lookups import in_subtree
from apps.jobs.models import WAITING, Job
from apps.queues.models import Queue
from controlplane.core.parsing import names
from controlplane.core.parsing.errors import Conflict
from controlplane.core.parsing.units import format_count


class QueueFull(Conflict):
    pass


def admit(queues: Iterable[str]) -> None:
    """Refuse unless there is room for one job in each of `queues`. Call it in the transaction that adds them."""
    arriving = Counter(level for queue in queues for level in names.lineage(queue))
    strict = Queue.objects.filter(Q(state=Queue.State.CLOSED) | Q(max_pending__isnull=False), name__in=arriving)
    # The lock keeps parallel submissions from each seeing the same last place.
    for queue in strict.select_for_update().order_by("name"):
        if queue.state == Queue.State.CLOSED:
            raise Conflict(f"Queue {queue.name} is closed: it finishes what it has and takes no more.", "queue_closed")
        assert queue.max_pending is not None
        waiting = Job.objects.filter(in_subtree(queue.name), state__in=WAITING)[: queue.max_pending].count()
        if waiting + arriving[queue.name] > queue.max_pending:
            raise QueueFull(
                f"Queue {queue.name} has no room for {format_count(arriving[queue.name], 'more job')}: "
                f"{waiting:,} wait already, and max_pending is {queue.max_pending:,}.",
                "queue_full",
            )
