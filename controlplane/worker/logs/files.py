"""Chunks of output that the scheduler has not confirmed: a file for each, so that they outlive the worker."""

import logging
import os
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, cast

import msgspec

from controlplane.wire.messages import AssignmentId, Chunk, Stream

logger = logging.getLogger(__name__)

_NAME = re.compile(r"(\w+)-(\d+)-(stdout|stderr)-(\d+)(\.chunk)?")
# A file with this suffix begins with a line of JSON: the chunk's `line` and `order`. One without has only the data.
_SUFFIX = ".chunk"


class ChunkKey(NamedTuple):
    """Identifies a chunk: its attempt, its stream and its offset in that stream."""

    ticket: AssignmentId
    stream: Stream
    offset: int


class LogFiles:
    def __init__(self, folder: Path) -> None:
        self.bytes_in_memory = 0  # what the disk has refused
        self._folder = folder
        self._in_memory: dict[ChunkKey, bytes] = {}
        self._without_header: set[ChunkKey] = set()
        self._lock = threading.Lock()

    def write(self, key: ChunkKey, chunk: Chunk) -> None:
        if key in self._without_header:
            self.delete(key)
        data = msgspec.json.encode((chunk.line, chunk.order)) + b"\n" + chunk.data
        try:
            descriptor = os.open(self._path(key), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
        except OSError as error:
            with self._lock:
                if not self._in_memory:
                    logger.warning("Cannot keep output in %s (%s). It waits in memory.", self._folder, error.strerror)
                self.bytes_in_memory += len(data) - len(self._in_memory.get(key, b""))
                self._in_memory[key] = data
            with suppress(OSError):  # it may have been deleted
                self._folder.mkdir(mode=0o700)

    def read(self, key: ChunkKey) -> Chunk:
        """It has no data if its file is gone, or was cut short before the data."""
        try:
            content = self._in_memory.get(key) or self._path(key).read_bytes()
            if key in self._without_header:
                return Chunk(*key, content)
            header, _, data = content.partition(b"\n")
            return Chunk(*key, data, *msgspec.json.decode(header, type=tuple[int | None, list[int]]))
        except OSError as error:
            logger.warning("Some output is lost, because %s cannot be read (%s).", error.filename, error.strerror)
        except msgspec.DecodeError:
            logger.warning("Some output is lost, because %s is damaged.", self._path(key))
        return Chunk(*key, b"")

    def delete(self, key: ChunkKey) -> None:
        with self._lock:
            self.bytes_in_memory -= len(self._in_memory.pop(key, b""))
        with suppress(OSError):
            self._path(key).unlink()
        self._without_header.discard(key)

    def left_over(self) -> Iterator[tuple[ChunkKey, int]]:
        """The chunks that earlier starts left, with their sizes, ordered by stream and offset."""
        names = (match.groups("") for path in self._folder.iterdir() if (match := _NAME.fullmatch(path.name)))
        for incarnation, number, stream, offset, suffix in sorted(names):
            key = ChunkKey(AssignmentId(incarnation, int(number)), cast(Stream, stream), int(offset))
            if not suffix:
                self._without_header.add(key)
            header = b""
            with suppress(OSError), self._path(key).open("rb") as file:  # `read` says what is wrong with it
                header = file.readline() if suffix else b""
            yield key, self._path(key).stat().st_size - len(header)

    def _path(self, key: ChunkKey) -> Path:
        name = f"{key.ticket.incarnation}-{key.ticket.number:012}-{key.stream}-{key.offset:020}"
        return self._folder / (name if key in self._without_header else name + _SUFFIX)
