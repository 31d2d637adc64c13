"""Which due tasks start now, and where."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import replace

from controlplane.core.parsing import names
from controlplane.core.scheduling import drivers, fleet, queues, shares
from controlplane.core.scheduling.allocator import Allocation, Allocator
from controlplane.core.scheduling.app_rates import AppRates
from controlplane.core.scheduling.breaker import BreakerLimit
from controlplane.core.scheduling.drivers import Driver
from controlplane.core.scheduling.fleet import Hold, Node
from controlplane.core.scheduling.group_requests import GroupRequest, Occupant
from controlplane.core.scheduling.lanes import Candidate, Lane
from controlplane.core.scheduling.queues import QueueState
from controlplane.core.scheduling.shares import ShareBalances

_ROOT = ""


@dataclass(frozen=True, slots=True)
class LaneTasks:
    """A lane's tasks in order. `rest` is read only as far as the plan needs, so it can be loaded lazily."""

    lane: Lane
    first: Candidate
    rest: Iterable[Candidate] = ()


@dataclass(frozen=True, slots=True)
class Cluster:
    """The workers, queues and running attempts that a plan starts from."""

    nodes: Sequence[Node]
    tree: Mapping[str, QueueState] = field(default_factory=dict)
    running_by_job: Mapping[int, int] = field(default_factory=dict)  # without their drivers
    drivers: Sequence[Driver] = ()
    occupants: Sequence[Occupant] = ()  # needed only while a group waits
    gates: Mapping[str, BreakerLimit] = field(default_factory=dict)  # by queue, for its own tasks only
    app_rates: AppRates = field(default_factory=AppRates)


class Placement(Struct, frozen=True):
    """The decision to start one task, or one whole group, on these workers."""

    lane: Lane
    candidate: Candidate
    worker: str
    gpus: tuple[str, ...]
    company: Sequence[Allocation] = ()  # for the rest of a group, in the order of their ranks
    is_ahead: bool = False


@dataclass(frozen=True, slots=True)
class Plan:
    """What starts now, what cannot be placed, and the state that the next plan needs."""

    placements: list[Placement]
    holds: dict[str, Hold]  # by worker
    accounts: ShareBalances  # for the next plan
    unplaceable: list[Lane]  # no worker could take them, even if all were idle
    missed: set[str]  # the keys of those among them for which a slot was on offer and the queue was open
    held_back: set[str]  # the apps whose rate limit kept a task waiting


def is_placeable(lane: Lane, nodes: Sequence[Node]) -> bool:
    """Whether the workers would take it if they were idle."""
    if lane.company:
        group_request = GroupRequest(lane, nodes)
        return bool(group_request.first_places(group_request.idle))
    return any(not node.unavailable and node.could_run(lane) for node in nodes)


def plan(lines: Iterable[LaneTasks], cluster: Cluster, accounts: ShareBalances, now: float, most: int) -> Plan:
    """Place up to `most` tasks: by weight among sibling queues, then in each queue's own order."""
    return _Planner(cluster, accounts, now).run(lines, most)


@dataclass(order=True, slots=True)
class _QueuedLane:
    """A lane in its queue's heap. Once `candidate` is placed, it stands as a bound for the next one."""

    order: tuple[int, ...]
    lane: Lane = field(compare=False)
    nodes: list[Node] = field(compare=False)
    candidate: Candidate = field(compare=False)
    rest: Iterator[Candidate] = field(default=iter(()), compare=False)
    placed: bool = field(default=False, compare=False)


class _Planner:
    def __init__(self, cluster: Cluster, accounts: ShareBalances, now: float) -> None:
        self.cluster, self.accounts, self.now = cluster, accounts, now
        self.credit = accounts.credit_at(now)
        self.allocator = Allocator(cluster.nodes, cluster.occupants, now)
        self.has_free_slot = any(node.free.slots > node.ahead and not node.unavailable for node in cluster.nodes)
        self.replacements: list[_QueuedLane] = []
        self.by_job = Counter(cluster.running_by_job)
        self.drivers = list(cluster.drivers)
        self.started: Counter[str] = Counter()
        self.heaps: dict[str, list[_QueuedLane]] = defaultdict(list)
        # A queue's own tasks compete with its children as one more sibling, named with a final dot.
        self.contenders: dict[str, dict[str, float]] = defaultdict(dict)
        self.running: Counter[str] = Counter()
        for name, branch in cluster.tree.items():
            self.running[name] = branch.running
            self.running[f"{name}."] += branch.running
            self.running[f"{name.rpartition('.')[0]}."] -= branch.running
        self.placements: list[Placement] = []
        self.unplaceable: list[Lane] = []
        self.missed: set[str] = set()
        self.app_rates = cluster.app_rates or None
        self.by_limited_app: Counter[str] = Counter()
        self.held_back: set[str] = set()

    def run(self, lines: Iterable[LaneTasks], most: int) -> Plan:
        for line in lines:
            self._admit(line)
        families = [dict(weights) for weights in self.contenders.values()]
        for turn in sorted(self.replacements):
            while (
                not self._is_barred(turn.lane.queue) and self._place(turn) and (not turn.placed or self._advance(turn))
            ):
                pass
            self._retire_barred(turn.lane.queue)
        while self.allocator.open_slots and self.contenders[_ROOT] and len(self.placements) < most:
            self._take_turn()
        accounts = self.accounts.settled(self.now, families, self.running)
        holds = self.allocator.lasting_holds()
        return Plan(self.placements, holds, accounts, self.unplaceable, self.missed, self.held_back)

    def _admit(self, line: LaneTasks) -> None:
        lane = line.lane
        branches = queues.path(self.cluster.tree, lane.queue)
        barred = any(branch.obstacle() for branch in branches) or self._is_at_limit(lane, line.first)
        if not is_placeable(lane, self.cluster.nodes):
            self.unplaceable.append(lane)
            if self.has_free_slot and not barred:
                self.missed.add(lane.key)
            return
        if barred or not (
            nodes := [node for node in fleet.candidates_for(self.cluster.nodes, lane) if not node.unavailable]
        ):
            return
        for node in nodes:
            if node.hold and node.hold.lane == lane.key and not node.hold.is_for_group:
                self.allocator.holds.renew(node.name, node.hold, line.first)
        # A reservation that has kept a task out binds from the start, also queues whose turn comes before the group's.
        if lane.company and (held := [n.name for n in self.cluster.nodes if n.hold and n.hold.job == line.first.job]):
            self._reserve(GroupRequest(lane, self.cluster.nodes), line.first)
            self.allocator.carry_over(held)
        turn = _QueuedLane(self._order(lane, line.first), lane, nodes, line.first, iter(line.rest))
        if lane.is_replacement:
            self.replacements.append(turn)
            return
        heapq.heappush(self.heaps[lane.queue], turn)
        self.contenders[lane.queue][f"{lane.queue}."] = 1
        for branch in branches:
            self.contenders[branch.name.rpartition(".")[0]][branch.name] = branch.weight

    def _is_at_limit(self, lane: Lane, candidate: Candidate) -> bool:
        if (gate := self.cluster.gates.get(lane.queue)) and self.started[f"{lane.queue}."] >= gate.allowance:
            return True
        if self.app_rates is not None:
            for app in self.app_rates.of_lane(lane):
                if self.by_limited_app[app] >= self.app_rates.allowance(app):
                    self.held_back.add(app)
                    return True
        if lane.is_driver and not (lane.company or lane.is_replacement):
            able = fleet.capable(self.cluster.nodes, lane)
            return bool(drivers.obstacle(self.drivers, able, queues.path(self.cluster.tree, lane.queue)))
        return bool(lane.job) and not candidate.has_room(self.by_job[candidate.job])

    def _order(self, lane: Lane, candidate: Candidate, running: int | None = None) -> tuple[int, ...]:
        branch = self.cluster.tree.get(lane.queue)
        if running is None:
            running = self.by_job[candidate.job]
        return (running if branch and branch.fair else 0, -candidate.priority, candidate.job, candidate.task)

    def _take_turn(self) -> None:
        queue = _ROOT
        while not (name := shares.next_turn(self.contenders[queue], self.running, self.credit)).endswith("."):
            queue = name
        heap = self.heaps[queue]
        turn = heapq.heappop(heap)
        # Alone in its queue, a lane's next task has nobody to be compared with.
        is_up = not turn.placed or ((stays := self._advance(turn)) and not heap)
        if self._place(turn) if is_up else stays:
            heapq.heappush(heap, turn)
        if not heap:
            self._retire(f"{queue}.")
        self._retire_barred(queue)

    def _is_barred(self, queue: str) -> bool:
        return any(branch.obstacle(self.started[branch.name]) for branch in queues.path(self.cluster.tree, queue))

    def _retire_barred(self, queue: str) -> None:
        for branch in reversed(queues.path(self.cluster.tree, queue)):
            if branch.obstacle(more=self.started[branch.name]):
                self._retire(branch.name)

    def _retire(self, name: str) -> None:
        parent = name.rpartition(".")[0]
        self.contenders[parent].pop(name, None)
        if parent != _ROOT and not self.contenders[parent]:
            self._retire(parent)

    def _advance(self, turn: _QueuedLane) -> bool:
        if (following := next(turn.rest, None)) is None:
            return False
        turn.candidate, turn.placed, turn.order = following, False, self._order(turn.lane, following)
        return True

    def _place(self, turn: _QueuedLane) -> bool:
        """Whether the lane stays in the running. Room only shrinks, so one that finds none is done."""
        lane, candidate = turn.lane, turn.candidate
        if (order := self._order(lane, candidate)) != turn.order:
            turn.order = order  # its job has started a task from another lane meanwhile
            return True
        if self._is_at_limit(lane, candidate):
            return False
        if not lane.is_driver and not candidate.has_room(self.by_job[candidate.job]):
            turn.placed = True  # the lane is shared, so the next task is another job's
            return True
        if not (
            allocations := self._seat_group(turn)
            if lane.company
            else self.allocator.allocate(lane, candidate, turn.nodes)
        ):
            return False

        if lane.is_driver:
            self.drivers.append(Driver(allocations[0].worker, lane.queue))
        self.by_job[candidate.job] += len(allocations) - lane.is_driver
        if self.app_rates is not None:
            self.by_limited_app.update(dict.fromkeys(self.app_rates.of_lane(lane), len(allocations)))
        for counts in (self.started, self.running):
            for name in (*names.lineage(lane.queue), f"{lane.queue}."):
                counts[name] += len(allocations)
        self.placements.append(Placement(lane, candidate, *allocations[0], allocations[1:]))
        if candidate.following:
            following = replace(candidate, following=candidate.following - 1)
            heapq.heappush(
                self.heaps[lane.queue], _QueuedLane(self._order(lane, following), lane, turn.nodes, following)
            )
        turn.placed, turn.order = True, self._order(lane, candidate, running=0)
        return True

    def _seat_group(self, turn: _QueuedLane) -> list[Allocation]:
        group_request = GroupRequest(turn.lane, self.cluster.nodes)
        allocations = (
            [] if self._full_queue(group_request) else self.allocator.allocate_group(group_request, turn.candidate)
        )
        if not allocations:
            self._reserve(group_request, turn.candidate)
        return allocations

    def _reserve(self, group_request: GroupRequest, first: Candidate) -> None:
        self.allocator.reserve(
            group_request,
            first,
            queues.path(self.cluster.tree, group_request.lane.queue),
            self._full_queue(group_request),
        )

    def _full_queue(self, group_request: GroupRequest) -> str:
        branches = queues.path(self.cluster.tree, group_request.lane.queue)
        return next(
            (branch.name for branch in branches if branch.obstacle(self.started[branch.name], group_request.size)), ""
        )
