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
    report: Finished
    chunks: list[Chunk] = []  # only in what 0.1.0 has written
    wall_time: float = msgspec.field(default_factory=time.time)


@dataclass(slots=True)
class _SpoolFile:
    path: Path
    unconfirmed: set[AssignmentId] = field(default_factory=set)


class Spool:
    """A file takes all the finishes between two confirmations, each after its length. One for each would be slow."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._sheets: dict[AssignmentId, _SpoolFile] = {}
        self._open: tuple[_SpoolFile, int] | None = None

    def keep(self, ending: SpoolRecord) -> None:
        ticket, record = ending.report.ticket, msgspec.msgpack.encode(ending)
        try:
            if self._open is None:
                path = self._folder / f"{ticket.incarnation}-{ticket.number:012}"
                self._open = _SpoolFile(path), os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            sheet, descriptor = self._open
            self._note(sheet, ticket)
            unwritten = len(record).to_bytes(_LENGTH_BYTES) + record
            while unwritten:
                unwritten = unwritten[os.write(descriptor, unwritten) :]
        except OSError as error:
            logger.warning("Cannot spool a finish (%s). It is reported from memory.", error.strerror)
            self._close()  # nothing may follow half a record

    def drop(self, ticket: AssignmentId) -> None:
        if sheet := self._sheets.pop(ticket, None):
            if self._open and self._open[0] is sheet:
                self._close()
            sheet.unconfirmed.remove(ticket)
            if not sheet.unconfirmed:
                with suppress(OSError):
                    sheet.path.unlink()

    def replay(self) -> Iterator[SpoolRecord]:
        """Some may have been confirmed already. To report those again does no harm."""
        for path in sorted(self._folder.iterdir()):
            sheet = _SpoolFile(path)
            for ending in _read(path):
                self._note(sheet, ending.report.ticket)
                yield ending
            if not sheet.unconfirmed:
                path.unlink()

    def _close(self) -> None:
        if self._open:
            with suppress(OSError):
                os.close(self._open[1])
            self._open = None

    def _note(self, sheet: _SpoolFile, ticket: AssignmentId) -> None:
        self._sheets[ticket] = sheet
        sheet.unconfirmed.add(ticket)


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
