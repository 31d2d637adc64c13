"""Buffers one output stream of a program, masks its secrets and applies the log limit."""

import re
from collections.abc import Collection, Iterable

from controlplane.wire.log_limit import split_limit

MASK = b"***"
CHUNK_BYTES = 128 * 1024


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
        self._head_limit, self._tail_limit = (2**62, 0) if limit is None else split_limit(limit)
        self._head = bytearray()
        self._tail = bytearray()
        self._masker = StreamMasker(filter(None, secrets)) if any(secrets) else None

    def write(self, data: bytes) -> None:
        self._append(self._masker.feed(data) if self._masker else data)

    def close(self) -> None:
        if self._masker:
            self._append(self._masker.flush())

    def take(self, only_whole: bool = False) -> list[tuple[int, bytes]]:
        """Chunks with their offsets in the stream. With `only_whole`, one that could still grow is left."""
        chunks: list[tuple[int, bytes]] = []
        for buffer, end in ((self._head, min(self.size, self._head_limit)), (self._tail, self.size)):
            can_grow = only_whole and end == self.size
            while len(buffer) >= (CHUNK_BYTES if can_grow else 1):
                chunks.append((end - len(buffer), bytes(buffer[:CHUNK_BYTES])))
                del buffer[:CHUNK_BYTES]
        return chunks

    def _append(self, data: bytes) -> None:
        room = max(0, self._head_limit - self.size)
        self.size += len(data)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: max(0, len(self._tail) - self._tail_limit)]
