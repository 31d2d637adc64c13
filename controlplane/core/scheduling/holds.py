"""Keeping room for a large task that smaller ones would starve."""

import math
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from controlplane.core.scheduling.fleet import Hold, Node, Room
from controlplane.core.scheduling.lanes import Candidate, Lane

# A held worker may run something that never ends, so a task that still waits holds one more
# worker after 1, 3, 7, ... times this many seconds.
WIDEN_AFTER = 60


class Holds:
    """The holds during one plan. A new one lasts beyond the plan only if it kept another task out."""

    def __init__(self, now: float) -> None:
        self._now = now
        self._by_worker: dict[str, Hold] = {}
        self._lasting: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._by_worker)

    def renew(self, worker: str, hold: Hold, first: Candidate) -> None:
        self._by_worker[worker] = replace(hold, job=first.job, priority=first.priority)
        self._lasting.add(worker)

    def is_for(self, worker: str, lane: Lane) -> bool:
        return worker in self._lasting and self._by_worker[worker].lane == lane.key

    def lets_in(self, worker: str, free: Room, lane: Lane, priority: int) -> bool:
        """Whether a task that fits the free room may have it."""
        hold = self._by_worker.get(worker)
        if hold is None or hold.lane == lane.key or hold.yields_to(lane, priority):
            return True
        if free.covers(lane.needs, besides=hold.needs):
            return True
        self._lasting.add(worker)
        return False

    def claim(self, lane: Lane, first: Candidate, nodes: Iterable[Node], free: Mapping[str, Room]) -> None:
        """Hold the workers that are nearest to having room for a task that found none."""
        if not (lane.needs.cpus or lane.needs.memory or lane.needs.gpus):
            return
        own = [hold.since for hold in self._by_worker.values() if hold.lane == lane.key]
        since = min(own, default=self._now)
        wanted = 1 + int(math.log2(1 + max(0, self._now - since) / WIDEN_AFTER)) - len(own)
        open_to_it = [
            node.name
            for node in nodes
            if not (hold := self._by_worker.get(node.name)) or hold.yields_to(lane, first.priority)
        ]
        open_to_it.sort(key=lambda name: (name in self._by_worker, free[name].shortfall(lane.needs)))
        for name in open_to_it[: max(0, wanted)]:
            self._by_worker[name] = Hold(lane.key, lane.queue, first.job, lane.needs, first.priority, since)

    def release(self, lane: Lane) -> None:
        for worker in [worker for worker, hold in self._by_worker.items() if hold.lane == lane.key]:
            del self._by_worker[worker]
            self._lasting.discard(worker)

    def lasting(self) -> dict[str, Hold]:
        return {worker: self._by_worker[worker] for worker in self._lasting}
