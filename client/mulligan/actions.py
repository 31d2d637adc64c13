"""What a function raises to decide what follows its attempt.

The worker's runner does not import this package. It knows these by `mulligan_action`, and reads `after`.
"""

import math
from datetime import timedelta

_LONGEST = timedelta(days=3650)


class Retry(Exception):
    """Ends the attempt and asks for another: in `after` seconds, or else when the policy's backoff says."""

    __module__ = "mulligan"
    mulligan_action = "retry"

    def __init__(self, message: object = "", *, after: float | timedelta | None = None) -> None:
        super().__init__(message)
        self.after = None if after is None else _seconds(after)


class Fail(Exception):
    """Ends the attempt and fails its task, with no retry."""

    __module__ = "mulligan"
    mulligan_action = "fail"

    def __init__(self, message: object = "") -> None:
        super().__init__(message)


def _seconds(after: float | timedelta) -> float:
    try:
        # A string of digits passes, as a Retry-After header gives one.
        seconds = after.total_seconds() if isinstance(after, timedelta) else float(after)
    except (TypeError, ValueError, OverflowError):
        seconds = math.nan
    if isinstance(after, bool) or not 0 <= seconds <= _LONGEST.total_seconds():
        raise ValueError(
            f"after: {after!r:.60} is not a delay. Give seconds or a timedelta, from 0 to {_LONGEST.days} days."
        )
    return seconds
