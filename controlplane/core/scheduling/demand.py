"""How many of the due tasks would start if there were slots for all: the signal to scale workers on."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from controlplane.core.parsing import names
from controlplane.core.parsing.units import MINUTE, Rate
from controlplane.core.scheduling.planner import Cluster
from controlplane.core.scheduling.queues import QueueState

Name = TypeVar("Name", bound=Hashable)


@dataclass(slots=True)
class DueTasks:
    """Some due tasks of one queue and app."""

    queue: str
    app: str
    count: int
    together: int = 1  # how many must start at once
    job: int = 0  # if they are all of one job,
    most_running: int | None = None  # that job's limit


def startable(due: Iterable[DueTasks], cluster: Cluster, app_rates: Mapping[str, Rate]) -> Counter[str]:
    """By queue, without its children. A limit that spans several queues is shared in proportion to their tasks."""
    parts = [replace(part) for part in due if not _is_paused(cluster, part.queue)]
    for job, own in _grouped(parts, lambda part: [part.job] * (part.most_running is not None)).items():
        _cap(own, (own[0].most_running or 0) - cluster.running_by_job.get(job, 0))
    for app, own in _grouped(parts, lambda part: [part.app] * (part.app in app_rates)).items():
        _cap(own, max(_in_a_minute(app_rates[app]), *(part.together for part in own)))
    for queue, own in _grouped(parts, lambda part: [part.queue] * (part.queue in cluster.gates)).items():
        _cap(own, max(cluster.gates[queue].allowance, *(part.together for part in own)))  # a probe needs a slot too
    by_level = _grouped(parts, lambda part: cluster.tree.keys() & names.lineage(part.queue))
    for level in sorted(by_level, key=lambda name: -name.count(".")):
        _cap_by_queue(by_level[level], cluster.tree[level])
    found: Counter[str] = Counter()
    for part in parts:
        found[part.queue] += part.count
    return +found


def _is_paused(cluster: Cluster, queue: str) -> bool:
    return any(cluster.tree[level].paused for level in cluster.tree.keys() & names.lineage(queue))


def _grouped(parts: Iterable[DueTasks], names_of: Callable[[DueTasks], Iterable[Name]]) -> dict[Name, list[DueTasks]]:
    groups: dict[Name, list[DueTasks]] = {}
    for part in parts:
        for name in names_of(part):
            groups.setdefault(name, []).append(part)
    return groups


def _cap_by_queue(parts: Sequence[DueTasks], queue: QueueState) -> None:
    if queue.rate:
        _cap(parts, max(queue.rate.starts - queue.started, _in_a_minute(queue.rate), *(p.together for p in parts)))
    if queue.max_running is not None:
        _cap(parts, queue.max_running - queue.running)


def _in_a_minute(rate: Rate) -> int:
    return math.ceil(rate.starts * MINUTE / rate.period)


def _cap(parts: Sequence[DueTasks], room: int) -> None:
    left, room = sum(part.count for part in parts), max(0, room)
    if left <= room:
        return
    for part in parts:
        share = part.count and round(part.count * room / left)
        left, room, part.count = left - part.count, room - share, share
