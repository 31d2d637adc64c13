"""Whether queues accept more jobs, and how many."""

from collections import Counter
from collections.abc import Iterable

from django.db.models import Q, QuerySet, Sum

from apps.common.lookups import in_subtree
from apps.jobs.models import WAITING, Job, JobCount
from apps.queues.models import Queue
from controlplane.core.parsing import names
from controlplane.core.parsing.errors import Conflict
from controlplane.core.parsing.units import format_count


class QueueFull(Conflict):
    pass


def admit(queues: Iterable[str]) -> None:
    """Refuse unless there is room for one job in each of `queues`. Call it in the transaction that adds them."""
    arriving = Counter(level for queue in queues for level in names.lineage(queue))
    # The lock keeps parallel submissions from each seeing the same last place.
    for queue in _strict(arriving).select_for_update():
        if queue.state == Queue.State.CLOSED:
            raise _closed(queue)
        assert queue.max_pending is not None
        waiting = Job.objects.filter(in_subtree(queue.name), state__in=WAITING)[: queue.max_pending].count()
        if waiting + arriving[queue.name] > queue.max_pending:
            raise QueueFull(
                f"Queue {queue.name} has no room for {format_count(arriving[queue.name], 'more job')}: "
                f"{waiting:,} wait already, and max_pending is {queue.max_pending:,}.",
                "queue_full",
            )


def lock_queues(queues: Iterable[str], may_wait: bool = True) -> bool:
    """Take the locks of `admit` ahead of it. Returns whether it got them all.

    Queues are always locked before jobs, and in the order of their names, so that two requests cannot deadlock.
    """
    strict = _strict({level for queue in queues for level in names.lineage(queue)})
    locked = list(strict.select_for_update(skip_locked=not may_wait))
    return may_wait or len(locked) == strict.count()


def _strict(levels: Iterable[str]) -> QuerySet[Queue]:
    has_limit = Q(state=Queue.State.CLOSED) | Q(max_pending__isnull=False)
    return Queue.objects.filter(has_limit, name__in=levels).order_by("name")


def require_open(name: str) -> None:
    """For jobs that are let past `max_pending`. It takes no lock."""
    if closed := Queue.objects.filter(name__in=names.lineage(name), state=Queue.State.CLOSED).first():
        raise _closed(closed)


def _closed(queue: Queue) -> Conflict:
    return Conflict(f"Queue {queue.name} is closed: it finishes what it has and takes no more.", "queue_closed")


class Room:
    """How many more jobs fit into some queues. Make it in the transaction that adds them.

    It never waits: a queue that a submission has locked has no room for now.
    """

    def __init__(self, levels: Iterable[Queue]) -> None:
        """`levels` are those queues and their ancestors."""
        strict = [queue for queue in levels if queue.state == Queue.State.CLOSED or queue.max_pending is not None]
        self._left = {queue.name: 0 for queue in strict}
        if limits := [queue.name for queue in strict if queue.state != Queue.State.CLOSED]:
            limited = list(Queue.objects.filter(name__in=limits).select_for_update(skip_locked=True))
            waiting = list(JobCount.objects.filter(state__in=WAITING).values_list("queue").annotate(Sum("change")))
            for queue in limited:
                used = sum(count for name, count in waiting if names.within(name, queue.name))
                self._left[queue.name] = max(0, (queue.max_pending or 0) - used)

    def of(self, queue: str) -> int | None:
        """None if neither it nor an ancestor has a limit."""
        if not self._left:
            return None
        return min((self._left[level] for level in names.lineage(queue) if level in self._left), default=None)

    def use(self, queue: str) -> None:
        for level in self._left.keys() & names.lineage(queue):
            self._left[level] -= 1
