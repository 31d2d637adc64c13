"""Drivers may wait for their tasks, so they must never fill the slots that those tasks need."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from controlplane.core.parsing import names
from controlplane.core.parsing.units import format_count
from controlplane.core.scheduling.fleet import Node
from controlplane.core.scheduling.queues import QueueState


class Driver(NamedTuple):
    """A running driver's worker and queue."""

    worker: str
    queue: str


def obstacle(running: Sequence[Driver], able: Sequence[Node], branches: Iterable[QueueState]) -> tuple[str, str] | None:
    """The reason code and sentence, if one more would take over half of the able slots or of a queue's limit."""
    workers, slots = {node.name for node in able}, sum(node.offer.slots for node in able)
    shares = [("workers_busy", sum(driver.worker in workers for driver in running), slots, "that could run it")]
    for branch in branches:
        if branch.max_running is not None:
            count = sum(names.within(driver.queue, branch.name) for driver in running)
            shares.append(("queue_limit", count, branch.max_running, f"that queue {branch.name} allows"))
    for code, count, total, whose in shares:
        if count >= max(1, total // 2):
            return code, f"Drivers hold {count:,} of the {format_count(total, 'slot')} {whose}, and may hold only half."
    return None
