"""Room for a whole group at once, and keeping smaller tasks from starving one that waits."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from controlplane.core import fleet, names
from controlplane.core.fleet import Node, Room
from controlplane.core.holds import WIDEN_AFTER
from controlplane.core.lanes import Candidate, Lane
from controlplane.core.needs import Needs

Rooms = Mapping[str, Room]


class Occupant(NamedTuple):
    """A live attempt."""

    worker: str
    needs: Needs
    since: float
    kind: str = "single"  # its job's


class Gang:
    """A group's first task and its company, and the workers that could take each."""

    def __init__(self, lane: Lane, nodes: Sequence[Node]) -> None:
        self.lane, self.size = lane, lane.company + 1
        self.needs = lane.of_company.needs
        self.for_first = fleet.able(nodes, lane)
        self.for_company = fleet.able(nodes, lane.of_company)
        self.idle = {node.name: node.offer.room() for node in (*self.for_first, *self.for_company)}
        self._company = {node.name for node in self.for_company}

    def seats(self, worker: str, room: Room) -> int:
        return room.holds(self.needs) if worker in self._company else 0

    def capacity(self, rooms: Rooms) -> int:
        return sum(self.seats(worker, rooms[worker]) for worker in self._company)

    def first_places(self, rooms: Rooms) -> list[Node]:
        """Where the first task can go and leave room for all the others."""
        capacity = self.capacity(rooms)
        return [
            node
            for node in self.for_first
            if (room := rooms[node.name]).holds(self.lane.needs)
            and capacity - self.seats(node.name, room) + self.seats(node.name, room.after(self.lane.needs))
            >= self.lane.company
        ]


class Reservation:
    """Tasks that came after a waiting group may use only the room that it will not need.

    So it starts, at the latest, when what ran before it has ended, and the cluster need not idle until then.
    """

    def __init__(
        self, gang: Gang, first: Candidate, occupants: Sequence[Occupant], now: float, full_queue: str = ""
    ) -> None:
        self.gang, self.first, self._full_queue = gang, first, full_queue
        services = {n for n, occupant in enumerate(occupants) if occupant.kind == "service"}
        slow = {n for n, o in enumerate(occupants) if o.kind != "group" and now - o.since > WIDEN_AFTER}
        later = {n for n, occupant in enumerate(occupants) if occupant.since > first.due_at}
        self._rooms: dict[str, Room] | None = None
        # It does not count on the end of what has run for long, if it can do without; never on a service's.
        for staying in (services | slow, services):
            if gang.first_places(self._without(occupants[n] for n in staying)):
                self._rooms = self._without(occupants[n] for n in staying | later)
                break

    def _without(self, occupants: Iterable[Occupant]) -> dict[str, Room]:
        rooms = dict(self.gang.idle)
        for occupant in occupants:
            if occupant.worker in rooms:
                rooms[occupant.worker] = rooms[occupant.worker].after(occupant.needs)
        return rooms

    def lets_in(self, queue: str, wanted: Sequence[tuple[str, Needs]]) -> bool:
        if self._rooms is None:
            return True
        if self._full_queue and names.within(queue, self._full_queue):
            return False
        rooms = self._less(wanted)
        return rooms == self._rooms or bool(self.gang.first_places(rooms))

    def note(self, worker: str, needs: Needs) -> None:
        if self._rooms is not None:
            self._rooms = self._less([(worker, needs)])

    def _less(self, wanted: Iterable[tuple[str, Needs]]) -> dict[str, Room]:
        rooms = dict(self._rooms or {})
        for worker, needs in wanted:
            if worker in rooms:
                rooms[worker] = rooms[worker].after(needs)
        return rooms
