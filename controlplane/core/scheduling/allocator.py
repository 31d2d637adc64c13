"""Assigns tasks to workers during one plan, tracking each worker's free slots, CPUs, memory and GPUs."""

import heapq
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from controlplane.core.scheduling.fleet import Hold, Node, Room
from controlplane.core.scheduling.group_requests import GroupRequest, Occupant, Reservation, reserve
from controlplane.core.scheduling.holds import Holds
from controlplane.core.scheduling.lanes import Candidate, Lane
from controlplane.core.scheduling.needs import Needs
from controlplane.core.scheduling.queues import QueueState


class Allocation(NamedTuple):
    """The worker and the GPUs that one attempt gets."""

    worker: str
    gpus: tuple[str, ...]


class Allocator:
    """Hands out the workers' free resources, subject to holds and to a waiting group's reservation."""

    def __init__(self, nodes: Sequence[Node], occupants: Sequence[Occupant], now: float) -> None:
        self.open_slots = sum(max(0, node.free.slots) for node in nodes if not node.unavailable)
        self.holds = Holds(now)
        self._free = {node.name: node.free for node in nodes}
        self._rankings: dict[Lane, list[tuple[object, Node]]] = {}
        self._occupants, self._now = occupants, now
        self._taken: list[tuple[str, Needs]] = []
        self._reservation: Reservation | None = None
        self._kept_for_group: set[str] = set()

    def allocate(self, lane: Lane, candidate: Candidate, nodes: Sequence[Node]) -> list[Allocation]:
        """A list of one allocation, or an empty one if no worker has room."""
        is_plain = not (candidate.failed_on or self.holds or self._reservation)
        if is_plain and (worker := self._idlest(lane, candidate, nodes)):
            return [self._take(worker, lane.needs)]
        roomy = [node for node in nodes if self._has_room(node.name, self._free[node.name], lane, candidate)]
        if not roomy:
            self.holds.claim(lane, candidate, nodes, self._free)
        for node in sorted(roomy, key=lambda node: _preference(node, self._free[node.name], candidate)):
            # A worker that is held for this task is not kept from it, or each would wait for the other.
            if self.holds.is_for(node.name, lane) or self._passes(lane, candidate, [(node.name, lane.needs)]):
                self.holds.release(lane)
                return [self._take(node.name, lane.needs)]
        return []

    def _idlest(self, lane: Lane, candidate: Candidate, nodes: Sequence[Node]) -> str | None:
        """The least loaded worker with room. A heap suffices, since a worker's rank only worsens during a plan."""
        if (ranking := self._rankings.get(lane)) is None:
            ranking = self._rankings[lane] = sorted((_preference(n, self._free[n.name], candidate), n) for n in nodes)
        while ranking:
            rank, node = ranking[0]
            if not self._has_room(node.name, room := self._free[node.name], lane, candidate):
                heapq.heappop(ranking)
            elif (now := _preference(node, room, candidate)) != rank:
                heapq.heapreplace(ranking, (now, node))
            else:
                return node.name
        return None

    def allocate_group(self, group_request: GroupRequest, candidate: Candidate) -> list[Allocation]:
        """Allocations for its first task and then all the others, or none."""
        rooms, lane = {worker: self._free[worker] for worker in group_request.idle}, group_request.lane
        firsts = [
            node
            for node in group_request.first_places(rooms)
            if self._has_room(node.name, rooms[node.name], lane, candidate)
        ]
        if not firsts:
            return []
        worker = min(firsts, key=lambda node: _preference(node, rooms[node.name], candidate)).name
        wanted, rooms[worker] = [(worker, lane.needs)], rooms[worker].after(lane.needs)
        options = sorted((_preference(node, rooms[node.name], candidate), node) for node in group_request.for_members)
        while options and len(wanted) < group_request.size:
            _, node = heapq.heappop(options)
            if self._has_room(node.name, rooms[node.name], lane.of_members, candidate):
                wanted.append((node.name, group_request.needs))
                rooms[node.name] = rooms[node.name].after(group_request.needs)
                heapq.heappush(options, (_preference(node, rooms[node.name], candidate), node))
        if len(wanted) < group_request.size:
            return []
        if self._reservation and self._reservation.first.job == candidate.job:
            self._reservation, self._kept_for_group = None, set()
        return [self._take(*place) for place in wanted] if self._passes(lane, candidate, wanted) else []

    def reserve(
        self, group_request: GroupRequest, first: Candidate, branches: Sequence[QueueState], full_queue: str
    ) -> None:
        """Reserve room for a waiting group. Only one gets a reservation, since two could deadlock."""
        if self._reservation is None:
            allocated = [Occupant(worker, "", needs, math.inf) for worker, needs in self._taken]
            self._reservation = reserve(
                group_request, first, [*self._occupants, *allocated], self._now, branches, full_queue
            )

    def carry_over(self, workers: Iterable[str]) -> None:
        self._kept_for_group.update(workers)

    def lasting_holds(self) -> dict[str, Hold]:
        if self._reservation is None:
            return self.holds.lasting()
        lane, first = self._reservation.group_request.lane, self._reservation.first
        hold = Hold(lane.key, lane.queue, first.job, lane.needs, first.priority, first.due_at, is_for_group=True)
        return dict.fromkeys(self._kept_for_group, hold) | self.holds.lasting()

    def _has_room(self, worker: str, room: Room, lane: Lane, candidate: Candidate) -> bool:
        if room.slots <= 0 or not room.covers(lane.needs):
            return False
        return lane.is_replacement or self.holds.lets_in(worker, room, lane, candidate.priority)

    def _passes(self, lane: Lane, candidate: Candidate, wanted: Sequence[tuple[str, Needs]]) -> bool:
        if self._reservation is None or self._reservation.lets_in(lane, candidate.priority, wanted):
            return True
        self._kept_for_group.update(worker for worker, _ in wanted)
        return False

    def _take(self, worker: str, needs: Needs) -> Allocation:
        allocation = Allocation(worker, self._free[worker].gpus[: needs.gpus])
        self._free[worker] = self._free[worker].after(needs)
        self.open_slots -= 1
        self._taken.append((worker, needs))
        if self._reservation:
            self._reservation.note(worker, needs)
        return allocation


def _preference(node: Node, free: Room, candidate: Candidate) -> tuple[int, bool, float, int, str]:
    """A host where the task has not failed, then such a worker, then the oldest failure, then the idlest."""
    last_failure, failed_host = -1, False
    for position, (name, host) in enumerate(candidate.failed_on):
        last_failure = position if name == node.name else last_failure
        failed_host |= host == node.offer.host
    return last_failure, failed_host, (node.ahead - free.slots) / node.offer.slots, len(node.offer.gpus), node.name
