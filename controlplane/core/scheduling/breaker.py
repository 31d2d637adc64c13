"""A queue's circuit breaker: when it opens, and how it lets attempts through again."""

from collections import deque
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from controlplane.core.parsing.units import format_count, format_duration
from controlplane.core.policy.resolution import Policy


class BreakerLimit(NamedTuple):
    """How many attempts an open breaker lets start, and the sentence for those that wait."""

    allowance: int
    message: str


@dataclass(slots=True)
class OutcomeWindow:
    """The attempts that have lately ended in one queue."""

    entries: deque[tuple[float, int, int]] = field(default_factory=deque)
    ended: int = 0
    failed: int = 0

    def add(self, at: float, ended: int, failed: int) -> None:
        self.entries.append((at, ended, failed))
        self.ended, self.failed = self.ended + ended, self.failed + failed

    def trips(self, now: float, policy: Policy) -> str:
        """The evidence, if the breaker should open."""
        while self.entries and self.entries[0][0] <= now - policy["breaker.window"]:
            _, ended, failed = self.entries.popleft()
            self.ended, self.failed = self.ended - ended, self.failed - failed
        rate = Fraction(str(policy["breaker.failure_rate"]))
        if self.ended < policy["breaker.min_attempts"] or self.failed < rate * self.ended:
            return ""
        within = format_duration(policy["breaker.window"])
        return f"{self.failed:,} of {format_count(self.ended, 'attempt')} failed within {within}."


def next_allowance(allowed: int, successes: int, policy: Policy) -> int | None:
    """How many are let through at once after some more successes; none once that closes the breaker."""
    allowed <<= min(successes, 32)
    return None if successes and allowed >= policy["breaker.min_attempts"] else allowed
