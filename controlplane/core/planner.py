"""Which due tasks start now, and where."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from controlplane.core import drivers, fleet, names, queues, shares
from controlplane.core.drivers import Driver
from controlplane.core.fleet import Hold, Node
from controlplane.core.holds import Holds
from controlplane.core.lanes import Candidate, Lane
from controlplane.core.queues import Branch
from controlplane.core.shares import Accounts

_ROOT = ""


@dataclass(frozen=True, slots=True)
class Line:
    """A lane's tasks in order. `rest` is read only as far as the plan needs, so it can be loaded lazily."""

    lane: Lane
    first: Candidate
    rest: Iterable[Candidate] = ()


@dataclass(frozen=True, slots=True)
class Cluster:
    nodes: Sequence[Node]
    tree: Mapping[str, Branch] = field(default_factory=dict)
    running_by_job: Mapping[int, int] = field(default_factory=dict)  # without their drivers
    drivers: Sequence[Driver] = ()


@dataclass(frozen=True, slots=True)
class Placement:
    lane: Lane
    candidate: Candidate
    worker: str
    gpus: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Plan:
    placements: list[Placement]
    holds: dict[str, Hold]  # by worker
    accounts: Accounts  # for the next plan
    unplaceable: list[Lane]  # no worker could take them, even if all were idle
    missed: set[str]  # the keys of those among them for which a slot was on offer and the queue was open


def plan(lines: Iterable[Line], cluster: Cluster, accounts: Accounts, now: float, most: int) -> Plan:
    """Place up to `most` tasks: by weight among sibling queues, then in each queue's own order."""
    return _Planner(cluster, accounts, now).run(lines, most)


@dataclass(order=True, slots=True)
class _Turn:
    """A lane in its queue's heap. Once `candidate` is placed, it stands as a bound for the next one."""

    order: tuple[int, ...]
    lane: Lane = field(compare=False)
    nodes: list[Node] = field(compare=False)
    candidate: Candidate = field(compare=False)
    rest: Iterator[Candidate] = field(default=iter(()), compare=False)
    placed: bool = field(default=False, compare=False)


class _Planner:
    def __init__(self, cluster: Cluster, accounts: Accounts, now: float) -> None:
        self.cluster, self.accounts, self.now = cluster, accounts, now
        self.credit = accounts.credit_at(now)
        self.free = {node.name: node.free for node in cluster.nodes}
        self.open_slots = sum(max(0, node.free.slots) for node in cluster.nodes if not node.excuse)
        self.holds = Holds(now)
        self.by_job = Counter(cluster.running_by_job)
        self.drivers = list(cluster.drivers)
        self.started: Counter[str] = Counter()
        self.heaps: dict[str, list[_Turn]] = defaultdict(list)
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

    def run(self, lines: Iterable[Line], most: int) -> Plan:
        for line in lines:
            self._admit(line)
        families = [dict(weights) for weights in self.contenders.values()]
        while self.open_slots and self.contenders[_ROOT] and len(self.placements) < most:
            self._take_turn()
        accounts = self.accounts.settled(self.now, families, self.running)
        return Plan(self.placements, self.holds.lasting(), accounts, self.unplaceable, self.missed)

    def _admit(self, line: Line) -> None:
        lane = line.lane
        branches = queues.path(self.cluster.tree, lane.queue)
        barred = any(branch.barrier() for branch in branches) or self._is_at_limit(lane, line.first)
        if not fleet.able(self.cluster.nodes, lane):
            self.unplaceable.append(lane)
            if self.open_slots and not barred:
                self.missed.add(lane.key)
            return
        if barred or not (nodes := [node for node in fleet.allowed(self.cluster.nodes, lane) if not node.excuse]):
            return
        for node in nodes:
            if node.hold and node.hold.lane == lane.key:
                self.holds.renew(node.name, node.hold, line.first)
        turn = _Turn(self._order(lane, line.first), lane, nodes, line.first, iter(line.rest))
        heapq.heappush(self.heaps[lane.queue], turn)
        self.contenders[lane.queue][f"{lane.queue}."] = 1
        for branch in branches:
            self.contenders[branch.name.rpartition(".")[0]][branch.name] = branch.weight

    def _is_at_limit(self, lane: Lane, candidate: Candidate) -> bool:
        if lane.is_driver:
            able = fleet.able(self.cluster.nodes, lane)
            return bool(drivers.barrier(self.drivers, able, queues.path(self.cluster.tree, lane.queue)))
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
        if self._advance(turn) if turn.placed else self._place(turn):
            heapq.heappush(heap, turn)
        if not heap:
            self._retire(f"{queue}.")
        for branch in reversed(queues.path(self.cluster.tree, queue)):
            if branch.barrier(more=self.started[branch.name]):
                self._retire(branch.name)

    def _retire(self, name: str) -> None:
        parent = name.rpartition(".")[0]
        self.contenders[parent].pop(name, None)
        if parent != _ROOT and not self.contenders[parent]:
            self._retire(parent)

    def _advance(self, turn: _Turn) -> bool:
        if (following := next(turn.rest, None)) is None:
            return False
        turn.candidate, turn.placed, turn.order = following, False, self._order(turn.lane, following)
        return True

    def _place(self, turn: _Turn) -> bool:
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
        roomy = [
            node
            for node in turn.nodes
            if (free := self.free[node.name]).slots > 0
            and free.covers(lane.needs)
            and self.holds.lets_in(node.name, free, lane, candidate.priority)
        ]
        if not roomy:
            self.holds.claim(lane, candidate, turn.nodes, self.free)
            return False

        worker = min(roomy, key=lambda node: self._preference(node, candidate)).name
        gpus = self.free[worker].gpus[: lane.needs.gpus]
        self.free[worker] = self.free[worker].less(lane.needs.cpus, lane.needs.memory, gpus)
        self.open_slots -= 1
        if lane.is_driver:
            self.drivers.append(Driver(worker, lane.queue))
        else:
            self.by_job[candidate.job] += 1
        self.holds.release(lane)
        self.started.update(names.lineage(lane.queue))
        self.running.update([*names.lineage(lane.queue), f"{lane.queue}."])
        self.placements.append(Placement(lane, candidate, worker, gpus))
        if candidate.following:
            following = replace(candidate, following=candidate.following - 1)
            heapq.heappush(self.heaps[lane.queue], _Turn(self._order(lane, following), lane, turn.nodes, following))
        turn.placed, turn.order = True, self._order(lane, candidate, running=0)
        return True

    def _preference(self, node: Node, candidate: Candidate) -> tuple[int, bool, float, int, str]:
        """A host where the task has not failed, then such a worker, then the oldest failure, then the idlest."""
        last_failure = max((n for n, (name, _) in enumerate(candidate.failed_on) if name == node.name), default=-1)
        failed_host = any(host == node.offer.host for _, host in candidate.failed_on)
        idleness = self.free[node.name].slots / node.offer.slots
        return last_failure, failed_host, -idleness, len(node.offer.gpus), node.name
