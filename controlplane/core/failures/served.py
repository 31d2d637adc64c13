"""What came of a decision to run a task again."""

from typing import NamedTuple

from controlplane.core.parsing.units import format_duration

_NOTICEABLE = 1.0


class Served(NamedTuple):
    waited: float | None = None  # from the attempt's end to the start of the next, once there is one
    was_skipped: bool = False  # "run now" cut the wait short
    is_withdrawn: bool = False

    def describe(self, delay: float) -> str:
        """A sentence to follow the decision's reason, which gives the `delay` that was decided."""
        if self.is_withdrawn:
            return "The next attempt never ran: the task ended first."
        if self.waited is None:
            return "Run now has skipped the wait." if self.was_skipped else ""
        if self.was_skipped:
            return f"It waited {format_duration(self.waited)}, because Run now skipped the rest."
        return f"It waited {format_duration(self.waited)}." if delay or self.waited >= _NOTICEABLE else ""
