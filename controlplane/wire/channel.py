"""The Redis lists that Mulligan uses. They hold only messages in transit, so Redis may be emptied at any moment."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from controlplane.wire.connection import SOCKET_TIMEOUT, connect

_REDIS_TICK = 0.1
_POLL = 0.005

UPDATES = "mulligan:updates"
OLD_LOGS = "mulligan:logs"  # a worker of 0.1.0 sends a finish right behind these, so the leader stores them itself
LOGS = "mulligan:small-logs"
LARGE_LOGS = "mulligan:large-logs"  # apart, so that the length of each list bounds its bytes
WAKE = "mulligan:wake"
STATISTICS = "mulligan:statistics"  # from the leader to its housekeeper

# With no scheduler reading, the lists are cut to these lengths. Workers repeat what is cut.
_MOST_UPDATES = 20_000
_MOST_LOGS = 1_000
_MOST_LARGE_LOGS = 128
_MOST_STATISTICS = 120

SMALL_CHUNK = 8 * 1024
_SMALL_LOG = SMALL_CHUNK + 512
_LARGE_LOGS_AT_ONCE = 16  # so many are taken in a pass, and workers add none beyond that
_LOGS_AT_ONCE = 100
_LOG_BYTES_IN_A_PASS = 2**20  # once it has this much, it takes no further batch
_LOG_LISTS = {LOGS: 5 * _LOGS_AT_ONCE, LARGE_LOGS: _LARGE_LOGS_AT_ONCE}  # with how many are taken at once


def orders_queue(worker: str, incarnation: str) -> str:
    return f"mulligan.orders.{worker}.{incarnation}"


@dataclass(slots=True)
class Inbox:
    """What one read of the scheduler's lists returned."""

    woken: bool = False
    updates: list[bytes] = field(default_factory=list)
    logs: list[bytes] = field(default_factory=list)
    more_updates: bool = False
    more_logs: bool = False


@dataclass(slots=True)
class HousekeepingInbox:
    logs: list[bytes] = field(default_factory=list)
    statistics: list[bytes] = field(default_factory=list)


class Channel:
    """Sends and receives encoded messages on those lists."""

    def __init__(self, url: str, timeout: float = SOCKET_TIMEOUT, takes_logs: bool = True) -> None:
        """Unless it `takes_logs`, `receive` leaves them for `receive_housekeeping`."""
        self._redis, self._logs = connect(url, timeout), _LOG_LISTS if takes_logs else {}

    def close(self) -> None:
        self._redis.close()

    def ping(self) -> None:
        self._redis.ping()

    def wake(self) -> None:
        """Tell the scheduler that the database has changed."""
        self._push((WAKE, [b"1"], 1))

    def send(self, update: bytes | None, logs: Sequence[bytes] = ()) -> None:
        self._push(
            (LOGS, [payload for payload in logs if len(payload) <= _SMALL_LOG], _MOST_LOGS),
            (LARGE_LOGS, [payload for payload in logs if len(payload) > _SMALL_LOG], _MOST_LARGE_LOGS),
            (UPDATES, [update] if update else [], _MOST_UPDATES),
        )

    def send_statistics(self, payload: bytes) -> None:
        self._push((STATISTICS, [payload], _MOST_STATISTICS))

    def has_room_for_logs(self) -> bool:
        return self.unread(LARGE_LOGS) < _LARGE_LOGS_AT_ONCE

    def _push(self, *lists: tuple[str, Sequence[bytes], int]) -> None:
        pipeline = self._redis.pipeline(transaction=False)
        for key, payloads, most in lists:
            if payloads:
                pipeline.rpush(key, *payloads)
                pipeline.ltrim(key, -most, -1)
        pipeline.execute()

    def receive_punctually(self, wait: float) -> Inbox:
        """Like `receive`, but on time: Redis ends a blocked read only on its own tick, so the end is polled."""
        deadline = time.monotonic() + wait
        inbox = self.receive(wait - _REDIS_TICK)
        while not (inbox.woken or inbox.updates or inbox.logs) and (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, _POLL))
            inbox = self.receive(0)
        return inbox

    def receive(self, wait: float, most_updates: int = 500) -> Inbox:
        """Take what has arrived, waiting about `wait` seconds at most for the first of it."""
        # Updates first: the logs that were sent before a finish are then taken with it.
        most = {UPDATES: most_updates, OLD_LOGS: _LOGS_AT_ONCE, **self._logs, WAKE: 1}
        found = self._take(most, wait)
        inbox = Inbox(bool(found[WAKE]), found[UPDATES], found[OLD_LOGS], len(found[UPDATES]) >= most_updates)
        if len(inbox.logs) >= _LOGS_AT_ONCE:
            self._receive_more_logs(inbox)
        for key in self._logs:
            inbox.logs += found[key]
            inbox.more_logs |= len(found[key]) >= most[key]
        return inbox

    def receive_housekeeping(self, wait: float) -> HousekeepingInbox:
        found = self._take(_LOG_LISTS | {STATISTICS: _MOST_STATISTICS}, wait)
        return HousekeepingInbox(found[LOGS] + found[LARGE_LOGS], found[STATISTICS])

    def _take(self, most: Mapping[str, int], wait: float) -> dict[str, list[bytes]]:
        pipeline = self._redis.pipeline(transaction=False)
        if wait > 0:
            pipeline.blpop(list(most), max(wait, 0.002))  # a timeout that rounds to 0 never ends
        for key, count in most.items():
            pipeline.lpop(key, count)
        answers = pipeline.execute()
        found = {key: listed or [] for key, listed in zip(most, answers[-len(most) :], strict=True)}
        if wait > 0 and (first := answers[0]):
            found[first[0].decode()].insert(0, first[1])
        return found

    def take_updates(self, most: int) -> list[bytes]:
        found: Any = self._redis.lpop(UPDATES, most)
        return list(found or ())

    def _receive_more_logs(self, inbox: Inbox) -> None:
        """In batches, because this list has large chunks too."""
        inbox.more_logs = True
        while inbox.more_logs and len(inbox.logs) < _MOST_LOGS:
            if sum(map(len, inbox.logs)) > _LOG_BYTES_IN_A_PASS:
                return
            more: Any = self._redis.lpop(OLD_LOGS, _LOGS_AT_ONCE) or []
            inbox.logs += more
            inbox.more_logs = len(more) == _LOGS_AT_ONCE

    def push(self, entries: Iterable[tuple[str, bytes]], lifetime: int) -> None:
        pipeline = self._redis.pipeline(transaction=False)
        for key, payload in entries:
            pipeline.rpush(key, payload)
            pipeline.expire(key, lifetime)
        pipeline.execute()

    def pop(self, key: str, wait: float) -> bytes | None:
        found: Any = self._redis.blpop([key], wait)
        return found[1] if found else None

    def unread(self, key: str) -> int:
        return self._redis.llen(key)

    def expire_queues(self, queues: Iterable[str], seconds: int) -> None:
        pipeline = self._redis.pipeline(transaction=False)
        for queue in queues:
            pipeline.expire(queue, seconds)
        pipeline.execute()

    def delete_queues(self, queues: Iterable[str]) -> None:
        if keys := list(queues):
            self._redis.delete(*keys)
