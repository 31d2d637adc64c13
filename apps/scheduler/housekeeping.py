"""How the leader hands its statistics to the housekeeper: directly, or through Redis to another process."""

import msgspec

from apps.scheduler.housekeeper import Housekeeper
from apps.scheduler.scheduler_pass import SchedulerPass
from apps.scheduler.statistics import Statistics
from controlplane.wire.channel import Channel


class Housekeeping:
    def __init__(self, channel: Channel | None) -> None:
        """Without a channel, the housekeeper runs at the end of each pass."""
        self._channel, self._own = channel, Housekeeper()
        self._statistics, self._is_put_off = Statistics(), False

    def note_pass(self, seconds: float) -> None:
        self._statistics.pass_seconds.append(seconds)

    def follow(
        self, current: SchedulerPass, *, is_tick: bool, upkeep: bool, has_started: bool, has_redis: bool
    ) -> None:
        self._statistics.add(current)
        if self._channel:
            if is_tick and has_redis:
                self._statistics.last_recount = current.pending.last_recount or 0
                self.flush()
            return
        # Work that has just started may end at once, and must not wait for statistics.
        is_wanted = upkeep or self._is_put_off
        self._is_put_off = is_wanted and has_started and not (is_tick or self._is_put_off or current.ended)
        if is_now := is_wanted and not self._is_put_off:
            self._statistics.last_recount = current.pending.last_recount or 0
            self.flush()
        self._own.run(current, is_now)

    def flush(self) -> None:
        statistics, self._statistics = self._statistics, Statistics()
        if self._channel:
            self._channel.send_statistics(msgspec.msgpack.encode(statistics))
        else:
            self._own.note(statistics)
