"""Whose turn it is among sibling queues."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

Weights = Mapping[str, float]


def _deficits(weights: Weights, running: Mapping[str, int], more: int) -> dict[str, float]:
    """How many slots each sibling is short of its share, once `more` are given out."""
    slots = sum(running[name] for name in weights) + more
    total = sum(weights.values())
    return {name: slots * weight / total - running[name] for name, weight in weights.items()}


def next_turn(weights: Weights, running: Mapping[str, int], credit: Mapping[str, float]) -> str:
    """Whole slots go by the share; the odd one goes to whoever has had too little time.

    So weights hold even with one slot, and a queue cannot save up and then take everything.
    """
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
        """A queue that no longer competes loses its account."""
        earning = {name: rate for weights in families for name, rate in _deficits(weights, running, more=0).items()}
        return ShareBalances(now, self.credit_at(now), earning)
