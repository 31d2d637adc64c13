"""Buffers one output stream of a program, masks its secrets and applies the log limit."""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterable
from typing import NamedTuple

from controlplane.wire import log_order
from controlplane.wire.log_limit import split_limit

MASK = b"***"
CHUNK_BYTES = 128 * 1024
MOST_MARKS = 1024  # a chunk that has so many is not left to grow


class Piece(NamedTuple):
    """The fields of a `Chunk` that one stream knows."""

    offset: int
    data: bytes
    line: int
    order: list[int]


class StreamMasker:
    """Hides secrets, also one that is split between two reads."""

    def __init__(self, secrets: Iterable[bytes]) -> None:
        """`secrets` must hold at least one value, and no empty one."""
        self._secrets = sorted(secrets, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, self._secrets)))
        self._held = b""

    def feed(self, data: bytes) -> bytes:
        data = self._held + data
        cut = self._start_of_partial(data, 0)
        for match in self._pattern.finditer(data):
            if match.start() < cut < match.end():
                cut = self._start_of_partial(data, match.end())
        self._held = data[cut:]
        return self._pattern.sub(MASK, data[:cut])

    def flush(self) -> bytes:
        held, self._held = self._held, b""
        return self._pattern.sub(MASK, held) if held else b""

    def _start_of_partial(self, data: bytes, earliest: int) -> int:
        for start in range(max(earliest, len(data) - len(self._secrets[0]) + 1), len(data)):
            end = data[start:]
            if any(len(secret) > len(end) and secret.startswith(end) for secret in self._secrets):
                return start
        return len(data)


class OutputBuffer:
    """Cuts a stream into chunks. It holds what falls in the head or the present tail, until that is taken."""

    def __init__(self, limit: int | None, secrets: Collection[bytes] = ()) -> None:
        self.size = 0
        self._head_limit, self._tail_limit = (2**62, 2**62) if limit is None else split_limit(limit)
        self._head = bytearray()
        self._tail = bytearray()
        self._masker = StreamMasker(filter(None, secrets)) if any(secrets) else None
        self._lines = self._lines_taken_from_head = 0
        self._marks: list[log_order.Mark] = []

    def write(self, data: bytes, other_size: int = 0) -> None:
        """`other_size` is how far the program's other stream has come."""
        self._append(self._masker.feed(data) if self._masker else data, other_size)

    def close(self, other_size: int = 0) -> None:
        if self._masker:
            self._append(self._masker.flush(), other_size)

    def take(self, only_whole: bool = False) -> list[Piece]:
        """With `only_whole`, a piece that could still grow is left."""
        pieces: list[Piece] = []
        only_whole &= len(self._marks) < MOST_MARKS
        for buffer, end in ((self._head, min(self.size, self._head_limit)), (self._tail, self.size)):
            can_grow = only_whole and end == self.size
            while len(buffer) >= (CHUNK_BYTES if can_grow else 1):
                offset, data = end - len(buffer), bytes(buffer[:CHUNK_BYTES])
                if buffer is self._head:
                    line = self._lines_taken_from_head
                    self._lines_taken_from_head += data.count(b"\n")
                else:
                    line = self._lines - buffer.count(b"\n")
                pieces.append(Piece(offset, data, line, self._take_order(offset, offset + len(data))))
                del buffer[:CHUNK_BYTES]
        return pieces

    def _take_order(self, start: int, end: int) -> list[int]:
        first, after = bisect_left(self._marks, (start + 1, 0)) - 1, bisect_left(self._marks, (end, 0))
        marks = [(start, self._marks[first][1]), *self._marks[first + 1 : after]]
        del self._marks[: after - 1]
        return log_order.pack(marks)

    def _append(self, data: bytes, other_size: int) -> None:
        is_kept = self._tail_limit > 0  # with a limit of 0 nothing is taken, so nothing would remove a mark
        if data and is_kept and not (self._marks and self._marks[-1][1] == other_size):
            self._marks.append((self.size, other_size))
        room = max(0, self._head_limit - self.size)
        self.size += len(data)
        self._lines += data.count(b"\n")
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: max(0, len(self._tail) - self._tail_limit)]
