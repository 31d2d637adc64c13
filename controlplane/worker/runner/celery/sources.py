"""Takes messages from a broker, in batches, so that each stays there until it is acknowledged."""

import json
import socket
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from kombu.message import Message
from kombu.messaging import Consumer
from kombu.utils.json import loads

MOST_MESSAGES = 500
_MOST_BYTES = 4 * 2**20
_IDLE_WAIT = 0.25


class Taken(NamedTuple):
    queue: str
    message: Any
    receipt: Any = None  # what its source needs in order to put it back


class Source:
    """Any of kombu's transports. The broker itself puts back what a lost connection has not acknowledged."""

    def __init__(self, connection: Any, queues: Sequence[Any]) -> None:
        self.connection, self._channel = connection, connection.default_channel
        self._queues = {queue.name: queue(self._channel) for queue in queues}
        self._consumers: dict[str, Any] = {}
        self._arrived: list[Taken] = []
        for queue in self._queues.values():
            queue.declare()

    def take(self, room: Mapping[str, int]) -> list[Taken]:
        """It waits briefly if there is none. `room` limits some of the queues."""
        self.connection.heartbeat_check()
        for name, queue in self._queues.items():
            if name not in room:
                self._consume(name, queue)
                continue
            # One by one: RabbitMQ counts how often a message is put back, and may drop it.
            self._cancel(name)
            for _ in range(min(room[name], MOST_MESSAGES)):
                if (message := queue.get()) is None:
                    break
                self._arrived.append(Taken(name, message))
        with suppress(socket.timeout):
            while len(self._arrived) < MOST_MESSAGES:
                self.connection.drain_events(timeout=0.002 if self._arrived else _IDLE_WAIT)
        count = size = 0
        while count < min(len(self._arrived), MOST_MESSAGES) and size < _MOST_BYTES:
            count, size = count + 1, size + len(self._arrived[count].message.body or "")
        taken, self._arrived = self._arrived[:count], self._arrived[count:]
        return taken

    def acknowledge(self, batch: Sequence[Taken]) -> None:
        for taken in batch:
            taken.message.ack()

    def put_back(self, batch: Sequence[Taken]) -> None:
        for taken in batch:
            taken.message.requeue()

    def _consume(self, name: str, queue: Any) -> None:
        if name not in self._consumers:
            self._consumers[name] = consumer = Consumer(self._channel, [queue], auto_declare=False)
            consumer.on_message = lambda message: self._arrived.append(Taken(name, message))
            consumer.qos(prefetch_count=MOST_MESSAGES)
            consumer.consume()

    def _cancel(self, name: str) -> None:
        if consumer := self._consumers.pop(name, None):
            consumer.cancel()


# KEYS: the hash and the index of unacknowledged messages, and then a queue's lists by priority.
# ARGV: the most messages and bytes, a prefix for tags, a score, and the queue's name as JSON.
_TAKE = """
local taken, bytes = {}, 0
for list = 3, #KEYS do
    while #taken < 3 * ARGV[1] and bytes < tonumber(ARGV[2]) do
        local raw = redis.call('RPOP', KEYS[list])
        if not raw then break end
        local tag = ARGV[3] .. #taken
        redis.call('HSET', KEYS[1], tag, '[' .. raw .. ',"",' .. ARGV[5] .. ']')
        redis.call('ZADD', KEYS[2], ARGV[4], tag)
        taken[#taken + 1], taken[#taken + 2], taken[#taken + 3] = tag, KEYS[list], raw
        bytes = bytes + #raw
    end
end
return taken
"""
_RESTORED_AFTER = 15
_RESTORE_EVERY = 2
_POLLS = 0.002, 0.05


class RedisSource(Source):
    """kombu pops a message and only then records it, so a process that is killed in between loses it.

    This does both in one step. It writes kombu's own records, dated so that any worker soon restores them if it dies.
    """

    def __init__(self, connection: Any, queues: Sequence[Any]) -> None:
        import redis

        super().__init__(connection, queues)
        channel, prefix = self._channel, self._channel.global_keyprefix
        self._redis: Any = redis.Redis(connection_pool=channel.pool)
        self._script: Any = self._redis.register_script(_TAKE)
        self._unacked, self._index = prefix + channel.unacked_key, prefix + channel.unacked_index_key
        self._lists = {
            name: [prefix + channel._q_for_pri(name, step) for step in channel.priority_steps] for name in self._queues
        }
        self._busy_at, self._restored_at = time.monotonic(), float("-inf")

    def take(self, room: Mapping[str, int]) -> list[Taken]:
        if (now := time.monotonic()) > self._restored_at + _RESTORE_EVERY:
            self._restored_at = now
            self._restore()
        score, batch = time.time() - self._channel.visibility_timeout + _RESTORED_AFTER, list[Taken]()
        size = 0
        for name, lists in list(self._lists.items()):
            if (most := min(room.get(name, MOST_MESSAGES), MOST_MESSAGES - len(batch))) and size < _MOST_BYTES:
                arguments = [most, _MOST_BYTES - size, f"{uuid.uuid4()}-", score, json.dumps(name)]
                found = self._script([self._unacked, self._index, *lists], arguments)
                batch += [
                    Taken(name, self._read(raw), (tag, key, raw))
                    for tag, key, raw in zip(*[iter(found)] * 3, strict=True)
                ]
                size += sum(map(len, found[2::3]))
                self._lists[name] = self._lists.pop(name)  # to the back, so that a full queue starves no other
        if batch:
            self._busy_at = now
        else:  # no blocking command watches several lists without popping from them
            time.sleep(min(_POLLS[0] + (now - self._busy_at) / 20, _POLLS[1]))
        return batch

    def acknowledge(self, batch: Sequence[Taken]) -> None:
        if tags := [taken.receipt[0] for taken in batch]:
            self._redis.pipeline().zrem(self._index, *tags).hdel(self._unacked, *tags).execute()

    def put_back(self, batch: Sequence[Taken]) -> None:
        pipeline = self._redis.pipeline()
        for tag, key, raw in (taken.receipt for taken in reversed(batch)):
            pipeline.zrem(self._index, tag).hdel(self._unacked, tag).rpush(key, raw)
        pipeline.execute()

    def _read(self, raw: bytes) -> Any:
        try:
            return self._channel.message_to_python(loads(raw))
        except Exception:  # it is no message of kombu's, and becomes a job that says so
            return Message(raw)

    def _restore(self) -> None:
        """Put back what any worker has held for too long, as each Celery worker does."""
        overdue = time.time() - self._channel.visibility_timeout
        for tag in reversed(self._redis.zrangebyscore(self._index, 0, overdue, 0, 4 * MOST_MESSAGES)):
            try:
                self._channel.qos.restore_by_tag(tag)
            except (ValueError, TypeError):  # it was not JSON to begin with
                self._redis.pipeline().zrem(self._index, tag).hdel(self._unacked, tag).execute()


def open_source(connection: Any, queues: Sequence[Any]) -> Source:
    is_redis = type(connection.transport).__module__ == "kombu.transport.redis"
    return (RedisSource if is_redis else Source)(connection, queues)
