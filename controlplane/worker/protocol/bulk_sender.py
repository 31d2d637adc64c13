"""Sends logs and large requests, on a thread and a connection of their own, so that no heartbeat waits for them."""

import threading
from collections.abc import Callable

from redis import RedisError

from controlplane.wire import messages
from controlplane.wire.channel import SMALL_CHUNK, Channel
from controlplane.wire.messages import VERSION, LogMessage, Update
from controlplane.worker.clock import clock
from controlplane.worker.logs.output import CHUNK_BYTES
from controlplane.worker.protocol.agent import Agent

_LOOK_EVERY = 0.25
_LOOK_FOR_ROOM_EVERY = 0.05


class BulkSender:
    def __init__(self, agent: Agent, redis_url: str, on_error: Callable[[], None]) -> None:
        self._agent, self._logs, self._on_error = agent, agent.logs, on_error
        self._channel = Channel(redis_url)
        self._is_closed = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._serve, name="bulk", daemon=True).start()

    def close(self) -> None:
        self._is_closed.set()
        self._logs.wakeup.set()

    def _serve(self) -> None:
        while not self._is_closed.is_set():
            self._logs.wakeup.clear()
            try:
                self._send_requests()
                self._logs.wakeup.wait(self._send_logs())
            except RedisError:  # the heartbeat thread logs the outage
                self._is_closed.wait(_LOOK_EVERY)
            except Exception:
                self._on_error()
                return

    def _send_requests(self) -> None:
        agent = self._agent
        for serial, request in agent.large_requests().items():
            self._channel.send(
                messages.encode(Update(VERSION, agent.name, agent.incarnation, {}, None, {serial: request}))
            )
            agent.note_request_sent(serial)

    def _send_logs(self) -> float:
        """Send one batch of chunks. Returns the seconds until it should try again."""
        agent = self._agent
        is_crowded = self._logs.backlog > SMALL_CHUNK and not self._channel.has_room_for_logs()
        chunks = self._logs.take(SMALL_CHUNK if is_crowded else CHUNK_BYTES, clock(), agent.heard_at)
        if not chunks:
            return _LOOK_FOR_ROOM_EVERY if is_crowded else _LOOK_EVERY
        logs = [LogMessage(VERSION, agent.name, agent.incarnation, *numbered) for numbered in chunks.items()]
        self._channel.send(None, list(map(messages.encode, logs)))
        self._logs.note_sent(chunks, clock())
        return 0
