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
    """Where a chunk belongs."""

    ticket: AssignmentId
    stream: Stream
    offset: int


class LogFiles:
    def __init__(self, folder: Path) -> None:
        self.bytes_in_memory = 0  # what the disk has refused
        self._folder = folder
        self._in_memory: dict[ChunkKey, bytes] = {}
        self._lock = threading.Lock()

    def write(self, place: ChunkKey, data: bytes) -> None:
        try:
            descriptor = os.open(self._path(place), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
        except OSError as error:
            with self._lock:
                if not self._in_memory:
                    logger.warning("Cannot keep output in %s (%s). It waits in memory.", self._folder, error.strerror)
                self.bytes_in_memory += len(data) - len(self._in_memory.get(place, b""))
                self._in_memory[place] = data
            with suppress(OSError):  # it may have been deleted
                self._folder.mkdir(mode=0o700)

    def read(self, place: ChunkKey) -> bytes:
        """Empty if it is gone."""
        try:
            return self._in_memory.get(place) or self._path(place).read_bytes()
        except OSError as error:
            logger.warning("Some output is lost, because %s cannot be read (%s).", error.filename, error.strerror)
            return b""

    def delete(self, place: ChunkKey) -> None:
        with self._lock:
            self.bytes_in_memory -= len(self._in_memory.pop(place, b""))
        with suppress(OSError):
            self._path(place).unlink()

    def left_over(self) -> Iterator[tuple[ChunkKey, int]]:
        """What earlier starts have left, with its sizes, in the order of each stream."""
        names = (match.groups() for path in self._folder.iterdir() if (match := _NAME.fullmatch(path.name)))
        for incarnation, number, stream, offset in sorted(names):
            place = ChunkKey(AssignmentId(incarnation, int(number)), cast(Stream, stream), int(offset))
            yield place, self._path(place).stat().st_size

    def _path(self, place: ChunkKey) -> Path:
        return self._folder / f"{place.ticket.incarnation}-{place.ticket.number:012}-{place.stream}-{place.offset:020}"
