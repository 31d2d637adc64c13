"""Prints attempts' output: each stream's bytes on the stream of the same name, or as numbered lines."""

import sys
from collections.abc import Callable, Iterable, Sequence

from controlplane.wire.log_limit import gap_note
from mulligan import Client, Refused
from mulligan.client import poll, route
from mulligan.output import OutputPart, OutputReader


class LogPrinter:
    def __init__(
        self,
        client: Client,
        streams: Sequence[str],
        is_numbered: bool,
        clear: Callable[[], None],
    ) -> None:
        """`clear` is called before anything is written to a terminal."""
        self.is_mid_line = False  # on stdout
        self.open_lines: dict[str, bool] = {}  # by stream: whether its last line on a terminal has not ended
        self._client, self._streams, self._clear = client, streams, clear
        self._lines = NumberedLines() if is_numbered else None
        self._readers: dict[int, OutputReader] = {}
        self._offsets: dict[tuple[int, str], int] = {}

    def show_all(self, attempt: int, has_ended: bool) -> None:
        """Of one that has ended, it waits for what is still on its way."""
        next(filter(None, poll(lambda: self.show_new(attempt) or not has_ended, None, "", slowest=0.25)))
        self._end_lines()

    def show_new(self, attempt: int) -> bool:
        """Returns whether that was all."""
        # One stream's plain bytes need no order, and come faster without.
        if self._lines is None and (len(self._streams) == 1 or (attempt, "stdout") in self._offsets):
            return self._show_streams(attempt)
        only = self._streams[0] if len(self._streams) == 1 else None
        reader = self._readers.setdefault(attempt, OutputReader(self._client.api, attempt, only))
        try:
            for part in reader.new_parts():
                if self._lines:
                    self._write("stdout", self._lines.add(part))
                else:
                    self._write(part.stream, gap_note(part.dropped) if part.dropped else part.data)
        except Refused as refusal:
            if refusal.status != 404 or self._lines:
                raise
            return self._show_streams(attempt)  # an older server has only those
        if reader.complete:
            self._end_lines()
        return reader.complete

    def _show_streams(self, attempt: int) -> bool:
        is_all = True
        for stream in self._streams:
            query = {"stream": stream, "offset": self._offsets.get((attempt, stream), 0)}
            response = self._client.api.request("GET", route("attempts", attempt, "log"), params=query)
            self._offsets[attempt, stream] = int(response.headers["X-Log-Next-Offset"])
            self._write(stream, response.content)
            is_all &= response.headers["X-Log-Complete"] == "true"
        return is_all

    def _end_lines(self) -> None:
        if self._lines:
            self._write("stdout", self._lines.finish())

    def _write(self, stream: str, data: bytes) -> None:
        if not data:
            return
        output = (sys.stderr if stream == "stderr" and len(self._streams) > 1 else sys.stdout).buffer
        if output.isatty():
            self._clear()
            self.open_lines[stream] = not data.endswith(b"\n")
        output.write(data)
        output.flush()
        if stream == "stdout":
            self.is_mid_line = not data.endswith(b"\n")


class NumberedLines:
    """Gives whole lines, as in `stderr:12: text`. A number that is not known is left out."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[int | None, bytearray]] = {}  # by stream, with the latest last
        self._next: dict[str, int | None] = {}

    def add(self, part: OutputPart) -> bytes:
        stream = part.stream
        if part.dropped:
            self._next[stream] = None
            return self._finish([stream]) + _line(stream, None, gap_note(part.dropped).strip())
        number, begun = self._open.pop(stream, (part.line or self._next.get(stream), bytearray()))
        first, *others = part.data.split(b"\n")
        begun += first
        *whole, rest = [begun, *others]
        self._next[stream] = number and number + len(whole)
        if rest:
            self._open[stream] = self._next[stream], bytearray(rest) if whole else begun
        return b"".join(_line(stream, number and number + index, text) for index, text in enumerate(whole))

    def finish(self) -> bytes:
        """The lines that have not ended."""
        self._next.clear()
        return self._finish(list(self._open))

    def _finish(self, streams: Iterable[str]) -> bytes:
        return b"".join(_line(stream, *self._open.pop(stream)) for stream in streams if stream in self._open)


def _line(stream: str, number: int | None, text: bytes | bytearray) -> bytes:
    return f"{stream}:{number or ''}: ".encode() + text + b"\n"
