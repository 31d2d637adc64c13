"""The queue tree, as placement sees it."""

from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from controlplane.core.parsing import names
from controlplane.core.parsing.units import Rate, format_count


@dataclass(frozen=True, slots=True)
class QueueState:
    """One queue. Its limits and counts span its whole subtree."""

    name: str
    paused: bool = False
    weight: float = 1
    fair: bool = False
    max_running: int | None = None
    rate: Rate | None = None
    running: int = 0
    started: int = 0  # within the rate's period

    def obstacle(self, more: int = 0, together: int = 1) -> tuple[str, str] | None:
        """The reason code and sentence, if so many may not start together once `more` have."""
        if self.paused:
            return "queue_paused", f"Queue {self.name} is paused."
        state = "is at" if together == 1 else f"has no room for a group of {together:,} within"
        if self.max_running is not None and self.running + more + together > self.max_running:
            return "queue_limit", (
                f"Queue {self.name} {state} its limit: {self.running + more:,} running, "
                f"and max_running is {self.max_running:,}."
            )
        # A group that is larger than the rate takes a whole period's starts, or it could never run.
        if self.rate and self.started + more + min(together, self.rate.starts) > self.rate.starts:
            return "rate_limit", (
                f"Queue {self.name} {state} its rate limit of {self.rate}: "
                f"it has just started {format_count(self.started + more, 'attempt')}."
            )
        return None


def path(tree: Mapping[str, QueueState], queue: str) -> list[QueueState]:
    """The queue and its ancestors, from the top. A queue deleted under a task counts as a plain one."""
    return [tree.get(name) or QueueState(name) for name in names.lineage(queue)]


@dataclass(slots=True)
class RateWindow:
    """The starts within the last period, so that no span of that length holds more than the limit."""

    rate: Rate
    starts: deque[tuple[float, int]] = field(default_factory=deque)
    total: int = 0

    def add(self, starts: Iterable[tuple[float, int]]) -> None:
        for at, count in starts:
            self.starts.append((at, count))
            self.total += count

    def count(self, now: float) -> int:
        while self.starts and self.starts[0][0] + self.rate.period <= now:
            self.total -= self.starts.popleft()[1]
        return self.total

    def opens_at(self, now: float) -> float | None:
        """When a full window next loses a start."""
        return self.starts[0][0] + self.rate.period if self.count(now) >= self.rate.starts else None
