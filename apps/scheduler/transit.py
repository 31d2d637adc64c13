"""Works out how long each update was on its way, so that recorded times are the worker's and not a pass late."""

from collections.abc import Iterable
from datetime import datetime

from controlplane.wire.messages import Update

_LONGEST = 5.0  # beyond this, the scheduler's clock has more likely been set
_DRIFT = 0.001  # seconds a second by which two clocks may part
_FORGOTTEN_AFTER = 600.0


class TransitTimes:
    """The clocks need not agree. A worker's quickest update is taken to have come at once, and the rest as later."""

    def __init__(self) -> None:
        self._offsets: dict[str, tuple[float, float]] = {}  # by incarnation: the least lag, and when that was known
        self._tidied_at = 0.0

    def add_to_ages(self, updates: Iterable[Update], now: datetime) -> None:
        at, stamped = now.timestamp(), [update for update in updates if update.sent_at is not None]
        for update in stamped:
            lag = at - (update.sent_at or 0)
            least, since = self._offsets.get(update.incarnation, (lag, at))
            self._offsets[update.incarnation] = min(lag, max(lag - _LONGEST, least + abs(at - since) * _DRIFT)), at
        for update in stamped:
            transit = min(_LONGEST, at - (update.sent_at or 0) - self._offsets[update.incarnation][0])
            for report in update.reports.values():
                report.age += transit
        if abs(at - self._tidied_at) > _FORGOTTEN_AFTER:
            self._offsets = {name: own for name, own in self._offsets.items() if own[1] > self._tidied_at}
            self._tidied_at = at
