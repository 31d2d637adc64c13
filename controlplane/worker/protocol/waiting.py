"""The assignments that a worker holds and has not started."""

from collections import OrderedDict
from collections.abc import Iterator, KeysView
from itertools import chain

from controlplane.core.scheduling.lookahead import HANDED_BACK_AFTER
from controlplane.wire.messages import Assignment


class WaitingAssignments:
    """Those with a slot of their own go before those that were sent ahead. Iterating gives their numbers."""

    def __init__(self) -> None:
        self._with_slot: dict[int, Assignment] = {}
        # With the time at which each is handed back. A plain dict is slow to find its first after many removals.
        self._ahead: OrderedDict[int, tuple[Assignment, float]] = OrderedDict()

    def __bool__(self) -> bool:
        return bool(self._with_slot or self._ahead)

    def __iter__(self) -> Iterator[int]:
        return chain(self._with_slot, self._ahead)

    def add(self, assignment: Assignment, now: float) -> None:
        if assignment.is_ahead:
            self._ahead[assignment.number] = assignment, now + HANDED_BACK_AFTER
        else:
            self._with_slot[assignment.number] = assignment

    def remove(self, number: int) -> bool:
        """Returns whether it was there."""
        return bool(self._with_slot.pop(number, None) or self._ahead.pop(number, None))

    def pop_next(self) -> Assignment:
        if self._with_slot:
            return self._with_slot.pop(next(iter(self._with_slot)))
        _, (assignment, _) = self._ahead.popitem(last=False)
        return assignment

    @property
    def ahead(self) -> KeysView[int]:
        """The numbers of those that were sent ahead, oldest first."""
        return self._ahead.keys()

    def hand_back_at(self) -> float:
        """When the oldest of those that were sent ahead has waited too long."""
        return next(iter(self._ahead.values()))[1] if self._ahead else float("inf")
