"""Queues the log chunks of all attempts for the scheduler, with fair turns between streams and backpressure."""

import threading
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count, islice
from math import inf
from pathlib import Path

from controlplane.core.policy.rules import OUTPUT_SEARCHED
from controlplane.wire.channel import SMALL_CHUNK
from controlplane.wire.messages import STREAMS, AssignmentId, Chunk, Stream
from controlplane.worker.logs.files import ChunkKey, LogFiles
from controlplane.worker.logs.output import CHUNK_BYTES

WINDOW = 2 * 2**20  # sent and not confirmed
MOST_FOR_A_STREAM = 64 * 2**20  # only a log limit above this can reach it
MOST_IN_MEMORY = 32 * 2**20
_LEAST_WEIGHT = 4096  # a file takes a block, however short it is
_REPEAT_AFTER = 5.0
_PAUSE_IN_A_FLOOD = 1.0
_MOST_LOOKED_AT = 1000

_StreamKey = tuple[AssignmentId, Stream]


@dataclass(slots=True, eq=False)
class _QueuedChunk:
    chunk_key: ChunkKey
    size: int
    sent_at: float | None = None

    @property
    def end(self) -> int:
        return self.chunk_key.offset + self.size

    @property
    def weight(self) -> int:
        return max(self.size, _LEAST_WEIGHT)

    def fits(self, room: int) -> bool:
        return min(self.size, CHUNK_BYTES) <= room  # a chunk that 0.1.0 has spooled may be larger


@dataclass(slots=True)
class _StreamQueue:
    waiting: list[_QueuedChunk] = field(default_factory=list)  # in the order of sending
    unconfirmed: int = 0  # the weight of those, and of those in the window
    dropping_from: float = inf  # an offset, if chunks have been dropped since the last was sent
    resumes_at: float = 0


class LogQueue:
    def __init__(self, folder: Path) -> None:
        self.backlog = 0  # bytes, as they are counted against the bounds
        self.wakeup = threading.Event()
        self._files, self._lock, self._serials = LogFiles(folder), threading.Lock(), count(1)
        self._logs: dict[_StreamKey, _StreamQueue] = {}
        self._turns: OrderedDict[_StreamKey, _StreamQueue] = OrderedDict()  # those with chunks waiting
        self._window: dict[int, _QueuedChunk] = {}  # by serial number
        for chunk_key, size in self._files.left_over():
            self._enqueue(_QueuedChunk(chunk_key, size))
        for ticket in {ticket for ticket, _ in self._logs}:
            self.close(ticket)

    # From programs

    def add(self, chunk: Chunk, gap: range = range(0)) -> None:
        """`gap` is what the log limit drops of its stream by now. Waiting chunks within it are not sent."""
        self._files.write(chunk_key := ChunkKey(chunk.ticket, chunk.stream, chunk.offset), chunk)
        with self._lock:
            log = self._enqueue(_QueuedChunk(chunk_key, len(chunk.data)))
            dropped = [entry for entry in log.waiting[:-1] if entry.chunk_key.offset in gap and entry.end <= gap.stop]
            for entry in dropped:
                log.waiting.remove(entry)
                log.dropping_from = gap.start
                self._forget(entry)
        for entry in dropped:
            self._files.delete(entry.chunk_key)

    def close(self, ticket: AssignmentId) -> None:
        """Mark the attempt as ended. Each stream's tail is sent first, since a retry decision may wait for it."""
        with self._lock:
            for log in self._logs_of(ticket):
                size = max((entry.end for entry in log.waiting), default=0)
                log.waiting.sort(key=lambda entry: entry.end <= size - OUTPUT_SEARCHED)
                log.dropping_from, log.resumes_at = inf, 0
                self.wakeup.set()

    def is_idle(self, ticket: AssignmentId, stream: Stream) -> bool:
        return (ticket, stream) not in self._logs

    def is_full(self, ticket: AssignmentId, stream: Stream) -> bool:
        """Whether the stream has reached its bound, so that its pipe should not be read for now."""
        log = self._logs.get((ticket, stream))
        return bool(log and (log.unconfirmed >= MOST_FOR_A_STREAM or self._files.bytes_in_memory >= MOST_IN_MEMORY))

    def has_unconfirmed(self, ticket: AssignmentId) -> bool:
        return bool(self._logs_of(ticket))

    # To the scheduler

    def take(self, most: int, now: float, heard_at: float) -> dict[int, Chunk]:
        """Up to `most` bytes to send now, by serial number. Chunks are repeated only to a live scheduler."""
        taken = {}
        with self._lock:
            self._fill_window(most, now)
            for serial, entry in self._window.items():
                if entry.fits(most) and (entry.sent_at is None or entry.sent_at + _REPEAT_AFTER <= heard_at):
                    taken[serial] = entry.chunk_key
                    most -= entry.size
        chunks = {serial: self._files.read(chunk_key) for serial, chunk_key in taken.items()}
        self.confirm(serial for serial, chunk in chunks.items() if not chunk.data)
        return {serial: chunk for serial, chunk in chunks.items() if chunk.data}

    def note_sent(self, serials: Iterable[int], now: float) -> None:
        with self._lock:
            for entry in filter(None, map(self._window.get, serials)):
                entry.sent_at = now

    def repeat(self) -> None:
        with self._lock:
            for entry in self._window.values():
                if entry.sent_at is not None:
                    entry.sent_at = -inf
        self.wakeup.set()

    def confirm(self, serials: Iterable[int]) -> set[AssignmentId]:
        """Returns whose they were."""
        with self._lock:
            confirmed = [entry for serial in serials if (entry := self._window.pop(serial, None))]
            for entry in confirmed:
                self._forget(entry)
        for entry in confirmed:
            self._files.delete(entry.chunk_key)
        if confirmed and self._turns:
            self.wakeup.set()
        return {entry.chunk_key.ticket for entry in confirmed}

    def _fill_window(self, most: int, now: float) -> None:
        """Move waiting chunks into the send window, one from each stream in turn."""
        room = WINDOW - sum(entry.weight for entry in self._window.values())
        most -= sum(entry.size for entry in self._window.values() if entry.sent_at is None and entry.fits(most))
        for key, log in list(islice(self._turns.items(), _MOST_LOOKED_AT)):
            if log.resumes_at > now or not log.waiting[0].fits(most):
                continue
            if log.waiting[0].weight > room:
                return
            self._window[next(self._serials)] = entry = log.waiting.pop(0)
            room, most = room - entry.weight, most - entry.size
            if entry.chunk_key.offset >= log.dropping_from:  # the tail of a flood is soon outdated, so a sample will do
                log.dropping_from, log.resumes_at = inf, now + _PAUSE_IN_A_FLOOD
            del self._turns[key]
            if log.waiting:
                self._turns[key] = log

    def _enqueue(self, entry: _QueuedChunk) -> _StreamQueue:
        log = self._logs.setdefault(key := entry.chunk_key[:2], _StreamQueue())
        log.waiting.append(entry)
        log.unconfirmed += entry.weight
        self.backlog += entry.weight
        if key not in self._turns:
            self._turns[key] = log
            self._turns.move_to_end(key, last=entry.size > SMALL_CHUNK)  # small chunks go first
            self.wakeup.set()
        return log

    def _forget(self, entry: _QueuedChunk) -> None:
        log = self._logs[key := entry.chunk_key[:2]]
        log.unconfirmed -= entry.weight
        self.backlog -= entry.weight
        if not log.unconfirmed:
            del self._logs[key]

    def _logs_of(self, ticket: AssignmentId) -> list[_StreamQueue]:
        return [log for stream in STREAMS if (log := self._logs.get((ticket, stream)))]
