"""Finishes that the scheduler has not confirmed, kept on disk for the worker's next start."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from controlplane.wire.messages import AssignmentId, Chunk, Finished

logger = logging.getLogger(__name__)

_LENGTH_BYTES = 8


class SpoolRecord(msgspec.Struct):
    """One finish, as it is stored on disk. The field names are the file format."""

    report: Finished
    chunks: list[Chunk] = []  # only in what 0.1.0 has written
    wall_time: float = msgspec.field(default_factory=time.time)


@dataclass(slots=True)
class _SpoolFile:
    path: Path
    unconfirmed: set[AssignmentId] = field(default_factory=set)


class Spool:
    """Appends length-prefixed records to one file until the next confirmation. A file for each would be slow."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: dict[AssignmentId, _SpoolFile] = {}
        self._open: tuple[_SpoolFile, int] | None = None

    def keep(self, record: SpoolRecord) -> None:
        ticket, data = record.report.ticket, msgspec.msgpack.encode(record)
        try:
            if self._open is None:
                path = self._folder / f"{ticket.incarnation}-{ticket.number:012}"
                self._open = _SpoolFile(path), os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            file, descriptor = self._open
            self._note(file, ticket)
            unwritten = len(data).to_bytes(_LENGTH_BYTES) + data
            while unwritten:
                unwritten = unwritten[os.write(descriptor, unwritten) :]
        except OSError as error:
            logger.warning("Cannot spool a finish (%s). It is reported from memory.", error.strerror)
            self._close()  # nothing may follow half a record

    def drop(self, ticket: AssignmentId) -> None:
        if file := self._files.pop(ticket, None):
            if self._open and self._open[0] is file:
                self._close()
            file.unconfirmed.remove(ticket)
            if not file.unconfirmed:
                with suppress(OSError):
                    file.path.unlink()

    def replay(self) -> Iterator[SpoolRecord]:
        """The records that earlier starts left. Some may be confirmed already; repeating those is harmless."""
        for path in sorted(self._folder.iterdir()):
            file = _SpoolFile(path)
            for record in _read(path):
                self._note(file, record.report.ticket)
                yield record
            if not file.unconfirmed:
                path.unlink()

    def _close(self) -> None:
        if self._open:
            with suppress(OSError):
                os.close(self._open[1])
            self._open = None

    def _note(self, file: _SpoolFile, ticket: AssignmentId) -> None:
        self._files[ticket] = file
        file.unconfirmed.add(ticket)


def _read(path: Path) -> Iterator[SpoolRecord]:
    left = memoryview(path.read_bytes() if path.is_file() else b"")
    while left:
        end = _LENGTH_BYTES + int.from_bytes(left[:_LENGTH_BYTES])
        try:
            yield msgspec.msgpack.decode(left[_LENGTH_BYTES:end], type=SpoolRecord)
        except msgspec.DecodeError:
            logger.warning("The last finish in %s was cut short; its attempt counts as lost.", path.name)
            return
        left = left[end:]
