"""Finishes that the scheduler has not confirmed, kept on disk for the worker's next start."""

import io
import logging
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from controlplane.wire.messages import Chunk, Finished, Ticket

logger = logging.getLogger(__name__)


class Ending(msgspec.Struct):
    """All that is left to say about an attempt."""

    report: Finished
    chunks: list[Chunk] = []
    wall_time: float = msgspec.field(default_factory=time.time)


class Spool:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def keep(self, ending: Ending) -> None:
        try:
            with io.FileIO(self._path(ending.report.ticket), "w") as file:  # plain calls: this runs for every attempt
                file.write(msgspec.msgpack.encode(ending))
        except OSError as error:
            logger.warning("Cannot spool a finish (%s). It is reported from memory.", error.strerror)

    def drop(self, ticket: Ticket) -> None:
        with suppress(OSError):
            os.unlink(self._path(ticket))  # noqa: PTH108

    def replay(self) -> Iterator[Ending]:
        for path in sorted(self._folder.iterdir()):
            try:
                yield msgspec.msgpack.decode(path.read_bytes() if path.is_file() else b"", type=Ending)
            except msgspec.DecodeError:
                logger.warning("Dropping %s, which was cut short; its attempt counts as lost.", path.name)
                path.unlink()

    def _path(self, ticket: Ticket) -> str:
        return f"{self._folder}/{ticket.incarnation}-{ticket.number:012}"
