"""Finds room for all members of a group at once, and reserves it so that smaller tasks do not starve the group."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

from controlplane.core.parsing import names
from controlplane.core.scheduling import fleet
from controlplane.core.scheduling.fleet import Node, Room
from controlplane.core.scheduling.holds import WIDEN_AFTER
from controlplane.core.scheduling.lanes import Candidate, Lane
from controlplane.core.scheduling.needs import Needs
from controlplane.core.scheduling.queues import QueueState

Rooms = Mapping[str, Room]


class Occupant(NamedTuple):
    """A running attempt, with the resources that it uses."""

    worker: str
    queue: str
    needs: Needs
    since: float
    may_stay: bool = False  # a service's replica, or a driver, which may wait for tasks that a group keeps out


class GroupRequest:
    """What a group needs in order to start, and the workers that could take its first task and the others."""

    def __init__(self, lane: Lane, nodes: Sequence[Node]) -> None:
        self.lane, self.size = lane, lane.company + 1
        self.needs = lane.of_members.needs
        first, company = fleet.capable(nodes, lane), fleet.capable(nodes, lane.of_members)
        self.idle = {node.name: node.offer.room() for node in (*first, *company)}
        self._choose_from(fleet.not_quarantined(first, lane), fleet.not_quarantined(company, lane.of_members))
        if not self.first_places(self.idle):  # a quarantine never takes the last room that fits
            self._choose_from(first, company)

    def _choose_from(self, first: list[Node], company: list[Node]) -> None:
        self.for_first, self.for_members, self._company = first, company, {node.name for node in company}
        self._first = {node.name for node in first}

    def role_of(self, worker: str) -> tuple[bool, bool]:
        return worker in self._first, worker in self._company

    def members_fitting(self, worker: str, room: Room) -> int:
        return room.holds(self.needs) if worker in self._company else 0

    def capacity(self, rooms: Rooms) -> int:
        return sum(self.members_fitting(worker, rooms[worker]) for worker in self._company)

    def first_places(self, rooms: Rooms) -> list[Node]:
        """Where the first task can go and leave room for all the others."""
        capacity = self.capacity(rooms)
        return [
            node
            for node in self.for_first
            if (room := rooms[node.name]).holds(self.lane.needs)
            and capacity
            - self.members_fitting(node.name, room)
            + self.members_fitting(node.name, room.after(self.lane.needs))
            >= self.lane.company
        ]


class Reservation:
    """Tasks that came after a waiting group may use only the room that it will not need.

    So it starts, at the latest, when what ran before it has ended, and the cluster need not idle until then.
    """

    def __init__(self, group_request: GroupRequest, first: Candidate, rooms: dict[str, Room], full_queue: str) -> None:
        self.group_request, self.first, self._rooms, self._full_queue = group_request, first, rooms, full_queue
        self._answers: dict[object, bool] = {}

    def lets_in(self, lane: Lane, priority: int, wanted: Sequence[tuple[str, Needs]]) -> bool:
        if lane.is_replacement or (lane.queue == self.group_request.lane.queue and priority > self.first.priority):
            return True
        if self._full_queue:  # it waits for its queue's limit, and not yet for workers
            return not names.within(lane.queue, self._full_queue)
        wanted = [(worker, needs) for worker, needs in wanted if worker in self._rooms]
        # Most workers are alike, and to ask about one takes a look at all.
        key = tuple((self._rooms[worker], self.group_request.role_of(worker), needs) for worker, needs in wanted)
        if key not in self._answers:
            self._answers[key] = not wanted or bool(self.group_request.first_places(_less(self._rooms, wanted)))
        return self._answers[key]

    def note(self, worker: str, needs: Needs) -> None:
        if worker in self._rooms:
            self._rooms[worker], self._answers = self._rooms[worker].after(needs), {}


def reserve(
    group_request: GroupRequest,
    first: Candidate,
    occupants: Sequence[Occupant],
    now: float,
    branches: Sequence[QueueState],
    full_queue: str,
) -> Reservation | None:
    """None if the group could not start even once all that will end has ended."""
    for branch in branches:
        staying = sum(occupant.may_stay and names.within(occupant.queue, branch.name) for occupant in occupants)
        if branch.max_running is not None and staying + group_request.size > branch.max_running:
            return None
    # It does not count on the end of what has run for long, if it can do without.
    for patience in (WIDEN_AFTER, math.inf):
        stays = [occupant.may_stay or now - occupant.since > patience for occupant in occupants]
        if group_request.first_places(
            _less(group_request.idle, [(o.worker, o.needs) for o in compress(occupants, stays)])
        ):
            taken = [
                (o.worker, o.needs) for o, stay in zip(occupants, stays, strict=True) if stay or o.since > first.due_at
            ]
            return Reservation(group_request, first, _less(group_request.idle, taken), full_queue)
    return None


def _less(rooms: Rooms, taken: Iterable[tuple[str, Needs]]) -> dict[str, Room]:
    left = dict(rooms)
    for worker, needs in taken:
        if worker in left:
            left[worker] = left[worker].after(needs)
    return left
