"""The worker's lease: the time during which the scheduler cannot have given its attempts up as lost."""

from controlplane.wire.messages import Ack

BEATS_PER_TIMEOUT = 6
_SEARCHING_INTERVAL = 1.0


class WorkerLease:
    """Tracks heartbeats and their acknowledgements, by the worker's own clock.

    The worker is *in touch* while a recent heartbeat is acknowledged. It holds a *lease* if it was already in touch
    when it sent that heartbeat, because only such a heartbeat restarts the scheduler's timeout.
    """

    def __init__(self) -> None:
        self.leased_until = float("-inf")
        self._leased_since = float("inf")
        self.last_beat_at = float("-inf")
        self._timeout = 0.0
        self._beat = 0
        self._unanswered: dict[int, tuple[float, bool]] = {}
        self._good_until = float("-inf")

    def in_touch(self, now: float) -> bool:
        return now < self._good_until

    def is_leased(self, since: float, now: float) -> bool:
        """Whether the lease has held without a break from `since` until `now`."""
        return self._leased_since <= since and now < self.leased_until

    def next_beat_at(self, now: float) -> float:
        interval = self._timeout / BEATS_PER_TIMEOUT or _SEARCHING_INTERVAL
        return self.last_beat_at + (interval if self.is_leased(now, now) else min(interval, _SEARCHING_INTERVAL))

    def beat(self, now: float) -> int:
        self._beat += 1
        self._unanswered[self._beat], self.last_beat_at = (now, self.in_touch(now)), now
        self._unanswered.pop(self._beat - 100, None)
        return self._beat

    def accept(self, ack: Ack, now: float) -> bool:
        """False for an answer that is repeated, or older than one already accepted."""
        if ack.beat not in self._unanswered:
            return False
        # Counted from the sending, so this ends well before the scheduler could give the worker up.
        self._timeout = ack.worker_timeout
        sent_at, was_in_touch = self._unanswered[ack.beat]
        self._good_until = sent_at + ack.worker_timeout * 2 / 3
        if was_in_touch:
            self._leased_since = self._leased_since if now < self.leased_until else now
            self.leased_until = self._good_until
        self._unanswered = {beat: sent for beat, sent in self._unanswered.items() if beat > ack.beat}
        return True
