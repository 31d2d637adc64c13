"""How the leader hands its statistics to the housekeeper: directly, or through Redis to another process."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import msgspec

from apps.scheduler.housekeeper import Housekeeper
from apps.scheduler.scheduler_pass import SchedulerPass
from apps.scheduler.statistics import Statistics
from controlplane.wire.channel import Channel


class PassFacts(NamedTuple):
    is_tick: bool
    upkeep: bool
    has_started: bool  # any attempts
    has_redis: bool


class Housekeeping(ABC):
    def __init__(self) -> None:
        self._statistics = Statistics()

    def note_pass(self, seconds: float) -> None:
        self._statistics.pass_seconds.append(seconds)

    @abstractmethod
    def follow(self, current: SchedulerPass, facts: PassFacts) -> None:
        """Call it at the end of each pass."""

    def flush(self, last_recount: int | None = None) -> None:
        statistics, self._statistics = self._statistics, Statistics()
        statistics.last_recount = last_recount or 0
        self._hand_over(statistics)

    @abstractmethod
    def _hand_over(self, statistics: Statistics) -> None: ...


class RemoteHousekeeping(Housekeeping):
    """The housekeeper is a process of its own, and hears from the leader once a tick."""

    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self._channel = channel

    def follow(self, current: SchedulerPass, facts: PassFacts) -> None:
        self._statistics.add(current)
        if facts.is_tick and facts.has_redis:
            self.flush(current.pending.last_recount)

    def _hand_over(self, statistics: Statistics) -> None:
        self._channel.send_statistics(msgspec.msgpack.encode(statistics))


class InlineHousekeeping(Housekeeping):
    """The housekeeper runs in the leader's thread."""

    def __init__(self) -> None:
        super().__init__()
        self._housekeeper, self._is_put_off = Housekeeper(), False

    def follow(self, current: SchedulerPass, facts: PassFacts) -> None:
        self._statistics.add(current)
        # Work that has just started may end at once, and must not wait for statistics.
        is_wanted = facts.upkeep or self._is_put_off
        self._is_put_off = is_wanted and facts.has_started and not (facts.is_tick or self._is_put_off or current.ended)
        if is_now := is_wanted and not self._is_put_off:
            self.flush(current.pending.last_recount)
        self._housekeeper.run(current, is_now)

    def _hand_over(self, statistics: Statistics) -> None:
        self._housekeeper.note(statistics)
