"""Whose turn it is among sibling queues."""

from collections.abc import Mapping, MutableMapping


def _deficits(weights: Mapping[str, float], running: Mapping[str, int]) -> dict[str, float]:
    """How many slots each sibling is short of its share, once one more is given out."""
    slots = sum(running[name] for name in weights) + 1
    total = sum(weights.values())
    return {name: slots * weight / total - running[name] for name, weight in weights.items()}


def next_turn(weights: Mapping[str, float], running: Mapping[str, int], carry: Mapping[str, float]) -> str:
    deficits = _deficits(weights, running)
    return min(weights, key=lambda name: (-deficits[name] - carry.get(name, 0), name))


def charge(
    winner: str, weights: Mapping[str, float], running: Mapping[str, int], carry: MutableMapping[str, float]
) -> None:
    """Carry the rounding error forward, so that weights hold over time even when there is one slot.

    The carry stays within one slot, so a queue cannot save up while it waits and then take everything.
    """
    for name, deficit in _deficits(weights, running).items():
        carry[name] = max(-1, min(1, carry.get(name, 0) + deficit - (name == winner)))
