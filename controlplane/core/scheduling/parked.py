"""The lanes that a pass does not read, and which of them are worth reading now."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from controlplane.core.scheduling import fleet, queues
from controlplane.core.scheduling.fleet import Node, Room
from controlplane.core.scheduling.lanes import Candidate, Lane
from controlplane.core.scheduling.planner import Cluster

_FRONT = 5  # lanes of each queue, which may hold room though they do not fit
_MOST_FITTING = 200
_IN_ROTATION = 10


class _ParkedLane(NamedTuple):
    key: str
    lane: Lane
    first: Candidate


class ParkedLanes:
    """The leader's index of parked lanes. What it knows of a lane's first task dates from its last reading."""

    def __init__(self) -> None:
        self._unplaceable: dict[str, _ParkedLane] = {}
        self._waiting: dict[str, _ParkedLane] = {}
        # Lanes that differ only in their amounts or their job are open to the same workers.
        self._alike: dict[Lane, dict[str, _ParkedLane]] = defaultdict(dict)
        self._rotation: Iterator[str] = iter(())

    def __len__(self) -> int:
        return len(self._waiting) + len(self._unplaceable)

    def __contains__(self, key: str) -> bool:
        return key in self._waiting or key in self._unplaceable

    def note(self, lane: Lane, first: Candidate, nodes: Sequence[Node]) -> None:
        self.forget(key := lane.key)
        if any(not node.unavailable and node.could_run(lane) for node in nodes):
            self._waiting[key] = self._alike[_without_amounts(lane)][key] = _ParkedLane(key, lane, first)
        else:
            self._unplaceable[key] = _ParkedLane(key, lane, first)

    def forget(self, key: str) -> None:
        self._unplaceable.pop(key, None)
        if entry := self._waiting.pop(key, None):
            del self._alike[kind := _without_amounts(entry.lane)][key]
            if not self._alike[kind]:
                del self._alike[kind]

    def reconsider(self, new: Sequence[Node]) -> None:
        """For workers that have just become available."""
        for entry in list(self._unplaceable.values()):
            if any(node.could_run(entry.lane) for node in new):
                self.note(entry.lane, entry.first, new)

    def worth_reading(self, cluster: Cluster) -> set[str]:
        """Each open queue's first lanes, its first that fit the free room, and those for which room is held.

        Fit is only estimated, so a few of the others are read in rotation as well.
        """
        keys = {node.hold.lane for node in cluster.nodes if node.hold and node.hold.lane in self._waiting}
        by_queue: dict[str, list[Lane]] = defaultdict(list)
        for kind in self._alike:
            if not cluster.app_rates.blocking(kind):
                by_queue[kind.queue].append(kind)
        for queue, kinds in by_queue.items():
            if not any(branch.obstacle() for branch in queues.path(cluster.tree, queue)):
                keys |= self._of_queue(queue, kinds, cluster)
        if not (turn := list(islice(self._rotation, _IN_ROTATION))):
            self._rotation = iter(list(self._waiting))
        return keys | {key for key in turn if key in self._waiting}

    def _of_queue(self, queue: str, kinds: Sequence[Lane], cluster: Cluster) -> set[str]:
        running = cluster.running_by_job
        is_fair = queue in cluster.tree and cluster.tree[queue].fair

        def order(entry: _ParkedLane) -> tuple[int, ...]:
            return running.get(entry.first.job, 0) if is_fair else 0, -entry.first.priority, entry.first.job

        ready, fitting, slots = [], [], 0
        with_a_slot = [node for node in cluster.nodes if node.free.slots > 0]
        for kind in kinds:
            own = [entry for entry in self._alike[kind].values() if _has_room(entry, running)]
            if limited := cluster.app_rates.of_lane(kind):  # it must not crowd out the lanes that can start
                own = heapq.nsmallest(min(map(cluster.app_rates.allowance, limited)), own, key=order)
            # Where a retry may go depends on the busy workers too.
            nodes = cluster.nodes if kind.stay_on or kind.leave else with_a_slot
            room = _largest_room(fleet.candidates_for(nodes, kind))
            ready += own
            fitting += [entry for entry in own if room.covers(entry.lane.needs)] if room.slots else []
            slots += room.slots
        # Twice the slots, since the lanes that were emptied in the last pass are still listed.
        first_fitting = heapq.nsmallest(min(2 * slots, _MOST_FITTING), fitting, key=order)
        return {entry.key for entry in (*heapq.nsmallest(_FRONT, ready, key=order), *first_fitting)}


def _has_room(entry: _ParkedLane, running: Mapping[int, int]) -> bool:
    """A job's `max_running` holds back only a lane of its own."""
    return not entry.lane.job or entry.first.has_room(running.get(entry.first.job, 0))


def _without_amounts(lane: Lane) -> Lane:
    needs = replace(lane.needs, cpus=0, memory=0, gpus=0)
    return replace(lane, needs=needs, job=0, company=0, company_needs=None)


def _largest_room(nodes: Iterable[Node]) -> Room:
    """All the free slots, with the most of each amount that one worker has free and does not hold."""
    slots, cpus, memory, gpus = 0, 0.0, 0, 0
    for node in nodes:
        if node.free.slots > 0 and not node.unavailable:
            free = node.free.after(node.hold.needs) if node.hold else node.free
            slots += node.free.slots
            cpus, memory, gpus = max(cpus, free.cpus), max(memory, free.memory), max(gpus, len(free.gpus))
    return Room(slots, cpus, memory, ("",) * gpus)
