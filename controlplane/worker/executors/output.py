"""Reads an attempt's output from the pipes of its process, and queues it as the attempt's log."""

import os
import select
from collections.abc import Sequence

from controlplane.wire.log_limit import gap
from controlplane.wire.messages import STREAMS, Chunk, Stream
from controlplane.worker.interfaces import LogSink
from controlplane.worker.logs.output import OutputBuffer
from controlplane.worker.processes.launch import readable
from controlplane.worker.task_api.context import AttemptContext

_READ_BYTES = 64 * 1024


class OutputReader:
    def __init__(self, context: AttemptContext, logs: LogSink) -> None:
        self._context, self._ticket, self._logs = context, context.ticket, logs
        self._limit = context.assignment.terms.log_limit
        secrets = list(map(os.fsencode, context.secrets.spellings))
        self.buffers: dict[Stream, OutputBuffer] = {name: OutputBuffer(self._limit, secrets) for name in STREAMS}
        self._pipes: dict[int, Stream] = {}

    def attach(self, pipes: Sequence[int]) -> None:
        self._pipes = dict(zip(pipes, STREAMS, strict=True))

    def read(self, timeout: float, signals: Sequence[int] = ()) -> None:
        """Wait for output for up to `timeout`, or until one of the descriptors in `signals` is readable."""
        with_room = [pipe for pipe, stream in self._pipes.items() if not self._logs.is_full(self._ticket, stream)]
        self._read(timeout, [*with_room, *signals])

    def read_what_is_left(self) -> None:
        # Enough reads for the largest pipe, but a bound: a daemon that escaped may still be writing.
        for _ in range(32):
            if not self._pipes or not self._read(0, list(self._pipes)):
                break
        self._pipes = {}

    def flush(self) -> None:
        for stream in STREAMS:  # while a chunk is on its way, the next one may as well grow
            self._flush(stream, only_whole=not self._logs.is_idle(self._ticket, stream))

    def close(self) -> None:
        for stream, buffer in self.buffers.items():
            buffer.close(self._other_size(stream))
            self._flush(stream)
        self._logs.close(self._ticket)

    def _read(self, timeout: float, descriptors: list[int]) -> bool:
        ready = [(pipe, events) for pipe, events in readable(descriptors, timeout) if pipe in self._pipes]
        for pipe, events in ready:
            if events != select.POLLHUP and (data := os.read(pipe, _READ_BYTES)):
                stream = self._pipes[pipe]
                self.buffers[stream].write(data, self._other_size(stream))
                self._flush(stream, only_whole=True)
                self._context.read(pipe, data)
            else:
                del self._pipes[pipe]
        return bool(ready)

    def _other_size(self, stream: Stream) -> int:
        return self.buffers["stderr" if stream == "stdout" else "stdout"].size

    def _flush(self, stream: Stream, only_whole: bool = False) -> None:
        buffer = self.buffers[stream]
        for piece in buffer.take(only_whole) if buffer.size else ():
            self._logs.add(Chunk(self._ticket, stream, *piece), gap(self._limit, buffer.size))
