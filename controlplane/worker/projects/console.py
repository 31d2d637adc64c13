"""Passes on the output of a project's process, when no attempt's log is the place for it."""

import sys
from contextlib import suppress

from controlplane.wire.messages import AssignmentId, Chunk, Stream


class Console:
    """A `LogSink` that writes to the worker's standard error."""

    def add(self, chunk: Chunk, gap: range) -> None:
        with suppress(OSError):  # the terminal may be gone
            sys.stderr.buffer.write(chunk.data)
            sys.stderr.buffer.flush()

    def close(self, ticket: AssignmentId) -> None:
        pass

    def is_idle(self, ticket: AssignmentId, stream: Stream) -> bool:
        return True

    def is_full(self, ticket: AssignmentId, stream: Stream) -> bool:
        return False
