"""Limits how many lanes a pass reads. A lane is the due tasks that share a queue and requirements.

Jobs that each ask for something different would make every pass slow, so the lanes at the back of their queue are
parked: left out of the usual query, and read again only when they could be placed.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from itertools import islice
from operator import itemgetter

from apps.jobs.models import Task
from apps.jobs.queries import backlog
from apps.jobs.queries.backlog import LaneHead
from apps.jobs.sql.lanes import parked_firsts
from apps.jobs.transitions import waits
from apps.scheduler.scheduler_pass import SchedulerPass
from controlplane.core.scheduling import misses
from controlplane.core.scheduling.fleet import Node, Offer
from controlplane.core.scheduling.lanes import Lane
from controlplane.core.scheduling.parked import ParkedLanes
from controlplane.core.scheduling.planner import Cluster, LaneTasks, Placement
from controlplane.core.scheduling.sandboxes import SandboxRules

MOST_UNPLACEABLE = misses.MOST_LANES  # lanes that are not parked
_MOST_READ = 200
_KEPT = 100  # when there are more than that, over all queues
_BATCH = 500
_PARKED_AT_ONCE = 5000  # far more than are read at once, so that parking keeps ahead of submissions


class LaneParking:
    """Chooses the lanes that the planner sees in a pass, parks the rest, and remembers what the parked ones need."""

    def __init__(self) -> None:
        self._parked = ParkedLanes()
        self._known_up_to: str | None = ""  # a new leader reads the parked lanes by their keys; none once it has all
        self._unread: dict[str, None] = {}  # parked, and not yet remembered
        self._judged_against: dict[str, tuple[Offer, SandboxRules | None]] = {}
        self._unparked: dict[str, LaneTasks] = {}
        self._surplus: list[LaneHead] = []

    def read_lanes(self, current: SchedulerPass, cluster: Cluster, depth: Callable[[], int]) -> list[LaneTasks]:
        self._refresh(current, cluster.nodes)
        front, self._surplus = _split(backlog.heads())
        lines = backlog.lines_from([head.task for head in front], depth, current.record_error)
        self._unparked = {line.lane.key: line for line in lines}
        if keys := self._parked.worth_reading(cluster):
            again = self._read(current, keys, cluster.nodes, depth)
            current.has_more_work |= len(again) < len(keys)  # those behind the empty ones are next
            lines += again
        return lines

    def has_more_after(self, started: Sequence[Placement]) -> bool:
        """Whether lanes that were not read might have started as well."""
        return bool(self._parked) and any(placement.lane.key in self._parked for placement in started)

    def unparked(self, lanes: Sequence[Lane]) -> list[Lane]:
        return [lane for lane in lanes if lane.key in self._unparked]

    def park(self, current: SchedulerPass, unplaceable: Sequence[Lane]) -> None:
        """After the plan: a batch of the lanes that were not read, and of those that no worker could take."""
        # Whether a group fits is not a matter of one worker, so it is judged in every pass.
        hopeless = [lane for lane in self.unparked(unplaceable) if not (lane.company or lane.host)][MOST_UNPLACEABLE:]
        heads = [(self._unparked[lane.key].first.task, lane.key) for lane in hopeless]
        heads += [(head.task, head.lane) for head in self._surplus[:_PARKED_AT_ONCE]]
        if not heads:
            return
        behind = Task.objects.filter(lane__in=[key for _, key in heads[:_BATCH]], parked__in=[False])
        tasks = [task for task, _ in heads]
        tasks += behind.order_by("lane", *backlog.ORDER).values_list("id", flat=True)[: 2 * _BATCH]
        for _, lanes in current.writer.commit(tasks, waits.park, lambda _: None, current.now):
            self._unread |= dict.fromkeys(lanes[task] for task in tasks if task in lanes)
            current.has_more_work |= bool(lanes)

    def _refresh(self, current: SchedulerPass, nodes: Sequence[Node]) -> None:
        available = [node for node in nodes if not node.unavailable]
        if new := [node for node in available if self._judged_against.get(node.name) != (node.offer, node.barred_by)]:
            self._parked.reconsider(new)
        self._judged_against = {node.name: (node.offer, node.barred_by) for node in available}
        if self._known_up_to is not None:
            heads = backlog.heads(parked=True, after=self._known_up_to, most=2 * _BATCH)
            self._unread |= dict.fromkeys(head.lane for head in heads)
            self._known_up_to = heads[-1].lane if len(heads) == 2 * _BATCH else None
            current.has_more_work |= self._known_up_to is not None
        if keys := list(islice(self._unread, 2 * _BATCH)):
            self._read(current, keys, nodes)
            current.has_more_work |= bool(self._unread)

    def _read(
        self, current: SchedulerPass, keys: Collection[str], nodes: Sequence[Node], depth: Callable[[], int] = int
    ) -> list[LaneTasks]:
        """Bring what is remembered of these parked lanes up to date."""
        firsts = parked_firsts(keys)
        lines = backlog.lines_from(list(firsts.values()), depth, current.record_error)
        for key in keys:
            self._parked.forget(key)
            self._unread.pop(key, None)
        for line in lines:
            self._parked.note(line.lane, line.first, nodes)
        # A first task that was cancelled between the two queries may have others behind it.
        self._unread |= dict.fromkeys(key for key in firsts if key not in self._parked)
        return lines


def _split(heads: list[LaneHead]) -> tuple[list[LaneHead], list[LaneHead]]:
    """Those to read and those to park. Every queue keeps its first, so that none waits for another's."""
    if len(heads) <= _MOST_READ:
        return heads, []
    by_queue: dict[str, list[LaneHead]] = defaultdict(list)
    for head in sorted(heads, key=lambda head: (-head.priority, head.job)):
        by_queue[head.queue].append(head)
    share = max(1, _KEPT // len(by_queue))
    ranked = sorted(((rank, head) for own in by_queue.values() for rank, head in enumerate(own)), key=itemgetter(0))
    return [head for rank, head in ranked if rank < share], [head for rank, head in ranked if rank >= share]
