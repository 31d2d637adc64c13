"""Chunks of output that the scheduler has not confirmed: a file for each, so that they outlive the worker."""

import logging
import os
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, cast

from controlplane.wire.messages import AssignmentId, Stream

logger = logging.getLogger(__name__)

_NAME = re.compile(r"(\w+)-(\d+)-(stdout|stderr)-(\d+)")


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
        self._lock = threading.Lock()

    def write(self, key: ChunkKey, data: bytes) -> None:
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

    def read(self, key: ChunkKey) -> bytes:
        """The chunk's data, or no bytes if its file is gone."""
        try:
            return self._in_memory.get(key) or self._path(key).read_bytes()
        except OSError as error:
            logger.warning("Some output is lost, because %s cannot be read (%s).", error.filename, error.strerror)
            return b""

    def delete(self, key: ChunkKey) -> None:
        with self._lock:
            self.bytes_in_memory -= len(self._in_memory.pop(key, b""))
        with suppress(OSError):
            self._path(key).unlink()

    def left_over(self) -> Iterator[tuple[ChunkKey, int]]:
        """The chunks that earlier starts left, with their sizes, ordered by stream and offset."""
        names = (match.groups() for path in self._folder.iterdir() if (match := _NAME.fullmatch(path.name)))
        for incarnation, number, stream, offset in sorted(names):
            key = ChunkKey(AssignmentId(incarnation, int(number)), cast(Stream, stream), int(offset))
            yield key, self._path(key).stat().st_size

    def _path(self, key: ChunkKey) -> Path:
        return self._folder / f"{key.ticket.incarnation}-{key.ticket.number:012}-{key.stream}-{key.offset:020}"
