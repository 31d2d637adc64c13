"""Duty: keep lanes that no worker could take out of the passes' way, when there are many of them.

Each lane costs every pass a little. Jobs that each ask for something different would add up to a lot.
"""

from collections.abc import Collection, Sequence
from operator import itemgetter

from apps.jobs.models import Task
from apps.jobs.transitions.waits import set_parked
from apps.scheduler import backlog
from apps.scheduler.context import Pass
from controlplane.core.fleet import Node, Offer
from controlplane.core.lanes import Lane

MOST_UNPARKED = 50
_BATCH = 500


class Parking:
    def __init__(self) -> None:
        self._parked: dict[str, Lane] | None = None
        self._leaving: set[str] = set()
        self._judged_against: dict[str, Offer] = {}

    def release(self, current: Pass, nodes: Sequence[Node]) -> None:
        """Bring back the lanes that a worker which has just become available could take."""
        if self._parked is None:
            self._parked = {line.lane.key: line.lane for line in backlog.lines(on_error=current.blame, parked=True)}
        available = [node for node in nodes if not node.excuse]
        if new := [node for node in available if self._judged_against.get(node.name) != node.offer]:
            self._leaving.update(key for key, lane in self._parked.items() if any(n.could_run(lane) for n in new))
            self._parked = {key: lane for key, lane in self._parked.items() if key not in self._leaving}
        self._judged_against = {node.name: node.offer for node in available}
        keys = sorted(self._leaving)[:_BATCH]
        if keys and _move(current, keys, parked=False):
            self._leaving.difference_update(keys)
        current.unfinished |= bool(self._leaving)

    def park(self, current: Pass, unplaceable: Sequence[Lane]) -> None:
        assert self._parked is not None
        if lanes := {lane.key: lane for lane in unplaceable[MOST_UNPARKED:][: 10 * _BATCH]}:
            self._parked |= lanes
            keys = list(lanes)
            for first in range(0, len(keys), _BATCH):
                _move(current, keys[first : first + _BATCH], parked=True)
            current.unfinished = True


def _move(current: Pass, keys: Collection[str], parked: bool) -> bool:
    """Returns whether that was all of the lanes' tasks."""
    rows = Task.objects.filter(lane__in=keys, parked__in=[not parked]).order_by("lane", *backlog.ORDER)
    tasks = list(rows.values_list("id", "job")[: _BATCH + 1])
    done = current.change(tasks, itemgetter(1), lambda _, batch: set_parked([task for task, _ in batch], parked))
    return sum(len(batch) for batch, _ in done) == len(tasks) <= _BATCH
