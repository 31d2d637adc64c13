"""Weighted fair sharing of slots among sibling queues."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

Weights = Mapping[str, float]


def _deficits(weights: Weights, running: Mapping[str, int], more: int) -> dict[str, float]:
    """How many slots each sibling is short of its share, once `more` are given out."""
    slots = sum(running[name] for name in weights) + more
    total = sum(weights.values())
    return {name: slots * weight / total - running[name] for name, weight in weights.items()}


def next_turn(weights: Weights, running: Mapping[str, int], credit: Mapping[str, float]) -> str:
    """The queue that gets the next slot: by its share of slots, and then by the time that it is owed."""
    if len(weights) == 1:
        return next(iter(weights))
    deficits = _deficits(weights, running, more=1)

    def claim(name: str) -> tuple[float, bool, float, float]:
        deficit = deficits[name]
        return deficit if deficit >= 1 else 0, deficit > 0, credit.get(name, 0), deficit

    return max(sorted(weights), key=claim)


@dataclass(frozen=True, slots=True)
class ShareBalances:
    """The slot-seconds that each competing queue is owed, carried from one plan to the next."""

    at: float = 0
    credit: Mapping[str, float] = field(default_factory=dict)
    earning: Mapping[str, float] = field(default_factory=dict)

    def credit_at(self, now: float) -> dict[str, float]:
        return {name: self.credit.get(name, 0) + rate * max(0, now - self.at) for name, rate in self.earning.items()}

    def settled(self, now: float, families: Iterable[Weights], running: Mapping[str, int]) -> "ShareBalances":
        """The balances brought up to now. A queue that no longer competes is dropped."""
        earning = {name: rate for weights in families for name, rate in _deficits(weights, running, more=0).items()}
        return ShareBalances(now, self.credit_at(now), earning)
