"""Filters out repeated assignments. Its state is in memory, since a claim in Redis would not survive a flush."""

from collections.abc import Iterable


class DuplicateFilter:
    """Remembers which assignment numbers are used up, in memory that does not grow with their count."""

    def __init__(self) -> None:
        self.watermark = 0
        self.expected: set[int] = set()  # the unused numbers up to the watermark
        self._used: set[int] = set()  # the used numbers above it

    @property
    def highest(self) -> int:
        return max(self._used, default=self.watermark)

    def claim(self, number: int) -> bool:
        """True once for each number, at most."""
        fresh = self._is_fresh(number)
        self.expected.discard(number)
        if number > self.watermark:
            self._used.add(number)
        return fresh

    def settle(self, issued: int, live: Iterable[int]) -> None:
        """Reject every number up to `issued` that is not `live`, however late its message arrives."""
        if issued < self.watermark:
            return
        self.expected = {number for number in live if self._is_fresh(number)}
        self.watermark = issued
        self._used = {number for number in self._used if number > issued}

    def _is_fresh(self, number: int) -> bool:
        return number in self.expected if number <= self.watermark else number not in self._used
