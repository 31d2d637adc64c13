"""The workers' room during one plan, and which worker each task gets."""

from collections.abc import Sequence
from typing import NamedTuple

from controlplane.core.fleet import Hold, Node, Room
from controlplane.core.gangs import Gang, Occupant, Reservation
from controlplane.core.holds import Holds
from controlplane.core.lanes import Candidate, Lane
from controlplane.core.needs import Needs


class Seat(NamedTuple):
    worker: str
    gpus: tuple[str, ...]


class Seating:
    def __init__(self, nodes: Sequence[Node], occupants: Sequence[Occupant], now: float) -> None:
        self.open_slots = sum(max(0, node.free.slots) for node in nodes if not node.excuse)
        self.holds = Holds(now)
        self._free = {node.name: node.free for node in nodes}
        self._occupants, self._now = occupants, now
        self._taken: list[tuple[str, Needs]] = []
        self._reservation: Reservation | None = None
        self._kept_for_group: set[str] = set()

    def seat(self, lane: Lane, candidate: Candidate, nodes: Sequence[Node]) -> list[Seat]:
        """One seat, or none."""
        roomy = [node for node in nodes if self._has_room(node.name, self._free[node.name], lane, candidate)]
        while roomy:
            best = min(roomy, key=lambda node: _preference(node, self._free[node.name], candidate))
            # A worker that is held for this task is not kept from it, or each would wait for the other.
            if self.holds.is_for(best.name, lane) or self._passes_reservation(lane, [(best.name, lane.needs)]):
                self.holds.release(lane)
                return [self._take(best.name, lane.needs)]
            roomy.remove(best)
        self.holds.claim(lane, candidate, nodes, self._free)
        return []

    def seat_group(self, gang: Gang, candidate: Candidate) -> list[Seat]:
        """Seats for its first task and then all the others, or none."""
        rooms = {worker: self._free[worker] for worker in gang.idle}
        firsts = [n for n in gang.first_places(rooms) if self._has_room(n.name, rooms[n.name], gang.lane, candidate)]
        wanted: list[tuple[str, Needs]] = []
        lane, options = gang.lane, firsts
        while options and len(wanted) < gang.size:
            worker = min(options, key=lambda node: _preference(node, rooms[node.name], candidate)).name
            wanted.append((worker, lane.needs))
            rooms[worker] = rooms[worker].after(lane.needs)
            lane = gang.lane.of_company
            options = gang.for_company if len(wanted) == 1 else options
            options = [node for node in options if self._has_room(node.name, rooms[node.name], lane, candidate)]
        if len(wanted) == gang.size and self._passes_reservation(lane, wanted):
            return [self._take(worker, needs) for worker, needs in wanted]
        self.reserve(gang, candidate)
        return []

    def reserve(self, gang: Gang, candidate: Candidate, full_queue: str = "") -> None:
        """Only for the first group that finds no room: two that each kept a part could wait for each other."""
        if self._reservation is None:
            self._reservation = Reservation(gang, candidate, self._occupants, self._now, full_queue)
            for worker, needs in self._taken:
                self._reservation.note(worker, needs)

    def lasting_holds(self) -> dict[str, Hold]:
        if self._reservation is None:
            return self.holds.lasting()
        lane, first = self._reservation.gang.lane, self._reservation.first
        hold = Hold(lane.key, lane.queue, first.job, lane.needs, first.priority, first.due_at, is_for_group=True)
        return dict.fromkeys(self._kept_for_group, hold) | self.holds.lasting()

    def _has_room(self, worker: str, room: Room, lane: Lane, candidate: Candidate) -> bool:
        if room.slots <= 0 or not room.covers(lane.needs):
            return False
        return lane.is_replacement or self.holds.lets_in(worker, room, lane, candidate.priority)

    def _passes_reservation(self, lane: Lane, wanted: Sequence[tuple[str, Needs]]) -> bool:
        if self._reservation is None or self._reservation.lets_in(lane.queue, wanted):
            return True
        self._kept_for_group.update(worker for worker, _ in wanted)
        return False

    def _take(self, worker: str, needs: Needs) -> Seat:
        seat = Seat(worker, self._free[worker].gpus[: needs.gpus])
        self._free[worker] = self._free[worker].after(needs)
        self.open_slots -= 1
        self._taken.append((worker, needs))
        if self._reservation:
            self._reservation.note(worker, needs)
        return seat


def _preference(node: Node, free: Room, candidate: Candidate) -> tuple[int, bool, float, int, str]:
    """A host where the task has not failed, then such a worker, then the oldest failure, then the idlest."""
    last_failure = max((n for n, (name, _) in enumerate(candidate.failed_on) if name == node.name), default=-1)
    failed_host = any(host == node.offer.host for _, host in candidate.failed_on)
    return last_failure, failed_host, -free.slots / node.offer.slots, len(node.offer.gpus), node.name
