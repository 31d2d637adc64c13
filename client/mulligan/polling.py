"""Asking the server again and again, through outages and within a time limit."""

import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from mulligan.errors import Unreachable, WaitTimeout

Seen = TypeVar("Seen")

_SLOWEST_POLL = 1.0


class Deadline:
    """The time that is left of a wait for `what`."""

    def __init__(self, timeout: float | None, what: str = "", job: int | None = None) -> None:
        if timeout is not None and not (hasattr(timeout, "__float__") and timeout == timeout):
            raise TypeError(f"timeout: Give seconds, or None to wait for ever, and not {timeout!r}.")
        self.what, self.job = what, job
        self._timeout, self._began = timeout, time.monotonic()

    def left(self, most: float) -> float:
        return most if self._timeout is None else max(0, min(most, self._began + self._timeout - time.monotonic()))

    def check(self) -> None:
        if not self.left(1):
            raise WaitTimeout(f"{self.what} is not finished after {self._timeout:g} s. It goes on.", self.job)


def poll(look: Callable[[], Seen], timeout: float | None, what: str, slowest: float = _SLOWEST_POLL) -> Iterator[Seen]:
    return poll_until(look, Deadline(timeout, what), slowest=slowest)


def poll_until(
    look: Callable[[], Seen], deadline: Deadline, has_answered: bool = False, slowest: float = _SLOWEST_POLL
) -> Iterator[Seen]:
    """What each look sees, ever less often. Once the server has answered, it outlasts any outage."""
    began = time.monotonic()
    while True:
        looked_at = time.monotonic()
        try:
            seen, has_answered = look(), True
        except Unreachable:
            if not has_answered:
                raise
        else:
            yield seen
        deadline.check()
        # A long poll has spent the pause already, unless the server answered early.
        now = time.monotonic()
        time.sleep(deadline.left(max(0, looked_at + min(0.05 + (now - began) / 10, slowest) - now)))
