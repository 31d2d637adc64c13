"""Decides when a worker with --idle-exit leaves."""

from controlplane.wire.messages import Ack


class IdleExit:
    """An idle worker first says that it is draining, and goes on taking what was assigned before that was heard.

    It leaves only when the answer to such a heartbeat lists no attempt. Any work calls the exit off.
    """

    def __init__(self, after: float | None, now: float) -> None:
        self._after, self._idle_since = after, now
        self._first_beat: int | None = None  # that said so

    @property
    def is_announced(self) -> bool:
        return self._first_beat is not None

    def note_work(self, now: float) -> bool:
        """Returns whether the scheduler must hear that the worker stays."""
        was_announced = self.is_announced
        self._idle_since, self._first_beat = now, None
        return was_announced

    def is_due(self, now: float) -> bool:
        """Whether a heartbeat should announce the exit now."""
        return self._after is not None and not self.is_announced and now >= self._idle_since + self._after

    def note_beat(self, beat: int, now: float) -> None:
        if self.is_due(now):
            self._first_beat = beat

    def is_confirmed_by(self, ack: Ack) -> bool:
        return self._first_beat is not None and ack.beat >= self._first_beat and not ack.live
