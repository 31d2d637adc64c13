"""Spaces passes out under load, since one large batch costs less than many small ones."""

import threading
import time
from collections import deque
from datetime import datetime

from apps.scheduler.dispatch import Dispatcher
from controlplane.wire.channel import Channel
from controlplane.wire.messages import may_be_urgent

_SHARE_OF_WORK_IN_HAND = 0.5
_LONGEST = 0.2
_LOOK_EVERY = 0.015
_MOST_COLLECTED = 500
_IN_A_FLOOD = 0.05
_FLOOD = 4  # wake-ups in a row, less than twice that apart, after which nothing could start


class PassThrottle:
    """Delays the next pass while workers have work queued, or while many submissions arrive that cannot start."""

    def __init__(self) -> None:
        self._woken_in_vain: deque[datetime] = deque(maxlen=_FLOOD)

    def min_gap(self, dispatcher: Dispatcher, began: datetime, was_woken: bool) -> float:
        """The least seconds from the start of the pass that has just ended to the next."""
        if not (was_woken and dispatcher.is_stuck):
            self._woken_in_vain.clear()
            longest = min(_LONGEST, max(_IN_A_FLOOD, dispatcher.next_turn_in or _LONGEST))
            return min(longest, dispatcher.queued_seconds * _SHARE_OF_WORK_IN_HAND)
        self._woken_in_vain.append(began)
        is_quick = (began - self._woken_in_vain[0]).total_seconds() < 2 * _IN_A_FLOOD * (_FLOOD - 1)
        return _IN_A_FLOOD if is_quick and len(self._woken_in_vain) == _FLOOD else 0


def hold_off(channel: Channel, seconds: float, stopping: threading.Event) -> list[bytes]:
    """Wait out a gap, and return the updates taken meanwhile. One that holds up a slot ends the wait early."""
    deadline, collected = time.monotonic() + seconds, list[bytes]()
    while (left := deadline - time.monotonic()) > _LOOK_EVERY and not stopping.wait(_LOOK_EVERY):
        collected += (updates := channel.take_updates(_MOST_COLLECTED - len(collected)))
        if len(collected) >= _MOST_COLLECTED or any(map(may_be_urgent, updates)):
            return collected
    stopping.wait(left)
    return collected
