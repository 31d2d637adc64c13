"""A bounded section of one stream, with its line numbers and its place among the bytes of the other stream."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

import msgspec

from apps.jobs.models import Attempt
from apps.jobs.queries import logs
from controlplane.core.parsing.errors import BadValue, quote
from controlplane.wire import log_order
from controlplane.wire.log_order import Mark
from controlplane.wire.messages import STREAMS

Cursor = Mapping[str, int]  # an offset in each stream

START: Cursor = dict.fromkeys(STREAMS, 0)
UNKNOWN = 2**62  # as the size of stdout, it puts the stderr of a worker that records no order after all of stdout
_MOST_CHUNKS = 10_000  # a program that prints slowly leaves very many small ones


def read_cursor(text: object) -> Cursor:
    if not (match := re.fullmatch(r"([0-9]{1,18}),([0-9]{1,18})", str(text))):
        raise BadValue(f"{quote(text)} is not a place in a log. Give an offset in stdout and in stderr, as in 120,0.")
    return dict(zip(STREAMS, map(int, match.groups()), strict=True))


def format_cursor(cursor: Cursor) -> str:
    return ",".join(str(cursor[stream]) for stream in STREAMS)


def other_than(stream: str) -> str:
    return "stderr" if stream == "stdout" else "stdout"


def is_ordered(attempt: Attempt) -> bool:
    """Unless its worker is of 0.1.0. All of an attempt's chunks come from one worker, so any of them tells."""
    return None not in attempt.chunks.values_list("line", flat=True)[:1]


@dataclass(slots=True)
class Kept:
    """Bytes that follow one another in a stream."""

    stream: str
    start: int
    data: bytes
    line: int | None  # how many lines had ended before it, if that is known
    chunk_starts: list[int]
    orders: Sequence[bytes | memoryview | None]
    _marks: dict[int, list[Mark]] = field(default_factory=dict)

    @property
    def stop(self) -> int:
        return self.start + len(self.data)

    def other_size(self, offset: int) -> int:
        """How far the other stream had come when this byte was read."""
        marks = self._marks_of(bisect_right(self.chunk_starts, offset) - 1)
        return marks[bisect_right(marks, offset, key=lambda mark: mark[0]) - 1][1]

    def position(self, offset: int) -> int:
        return offset + self.other_size(offset)

    def runs(self) -> Iterator[tuple[range, int]]:
        """The offsets between which the other stream did not grow, with its size."""
        start, size = self.start, self.other_size(self.start)
        for index in range(len(self.orders)):
            for offset, grown in self._marks_of(index):
                if start < offset < self.stop and grown != size:
                    yield range(start, offset), size
                    start, size = offset, grown
        yield range(start, self.stop), size

    def drop_before(self, offset: int) -> None:
        if self.line is not None:
            self.line += self.data.count(b"\n", 0, offset - self.start)
        self.start, self.data = offset, self.data[offset - self.start :]

    def _marks_of(self, index: int) -> list[Mark]:
        if index not in self._marks:
            order = self.orders[index]
            numbers = msgspec.msgpack.decode(order) if order else [UNKNOWN if self.stream == "stderr" else 0]
            self._marks[index] = log_order.unpack(self.chunk_starts[index], numbers)
        return self._marks[index]


@dataclass(frozen=True, slots=True)
class Gap:
    """Bytes that the program wrote, and that will never be stored."""

    stream: str
    start: int
    stop: int
    lines: int | None  # how many ended in it, if that is known
    is_over_limit: bool  # or else its worker could not deliver it
    other_size: int

    @property
    def size(self) -> int:
        return self.stop - self.start

    @property
    def position(self) -> int:
        """Just before what follows it."""
        return self.stop - 1 + self.other_size


@dataclass(frozen=True, slots=True)
class Section:
    pieces: list[Kept | Gap]
    start: int
    stop: int
    is_cut: bool  # more could be read now, in the direction of reading
    awaited: int  # bytes that were asked for, from the first that is still on its way


def read_after(attempt: Attempt, stream: str, now: datetime, size: int, start: int, most: int) -> Section:
    """Up to `most` bytes that are kept. If it has to be cut, that is after a line where possible."""
    start, dropped = min(start, size), logs.dropped_from(attempt, size)
    stop = start + most
    if dropped and start < dropped.stop and stop >= dropped.start:
        stop += dropped.stop - max(start, dropped.start)
    if (stop := min(stop, size)) - start > _MOST_CHUNKS:
        later = attempt.chunks.filter(stream=stream, start__gt=start, start__lt=stop).order_by("start")
        stop = next(iter(later.values_list("start", flat=True)[_MOST_CHUNKS : _MOST_CHUNKS + 1]), stop)
    pieces, reached = _read(attempt, stream, now, size, range(start, stop))
    is_cut, awaited = reached == stop < size, size - reached if reached < stop else 0
    if is_cut and isinstance(last := pieces[-1], Kept):
        last.data = last.data[: last.data.rfind(b"\n") + 1] or last.data
        reached = last.stop
    return Section(pieces, start, reached, is_cut, awaited)


def read_before(attempt: Attempt, stream: str, now: datetime, size: int, stop: int, most: int) -> Section:
    """Up to `most` bytes that are kept. If it has to be cut, that is before a line where possible."""
    stop, dropped = min(stop, size), logs.dropped_from(attempt, size)
    start = stop - most
    if dropped and stop > dropped.start and start <= dropped.stop:
        start -= min(stop, dropped.stop) - dropped.start
    if stop - (start := max(start, 0)) > _MOST_CHUNKS:
        earlier = attempt.chunks.filter(stream=stream, start__gt=start, start__lt=stop).order_by("-start")
        start = next(iter(earlier.values_list("start", flat=True)[_MOST_CHUNKS : _MOST_CHUNKS + 1]), start)
    pieces, reached = _read(attempt, stream, now, size, range(start, stop))
    if start and pieces and isinstance(first := pieces[0], Kept):
        first.drop_before(start := first.start + first.data.find(b"\n", 0, -1) + 1)
    return Section(pieces, start, reached, start > 0, stop - reached)


def _read(attempt: Attempt, stream: str, now: datetime, size: int, wanted: range) -> tuple[list[Kept | Gap], int]:
    found = logs.excerpt_within(attempt, stream, now, wanted, size)
    kept = {span.start: _kept(attempt, stream, span) for span, is_stored in found.spans if is_stored}
    dropped = logs.dropped_from(attempt, size)
    pieces: list[Kept | Gap] = []
    before = None
    for span, _ in found.spans:
        if piece := kept.get(span.start):
            pieces.append(before := piece)
        else:
            pieces.append(_gap(stream, span, dropped, before, kept.get(span.stop)))
            before = None
    return pieces, found.next_offset


def _kept(attempt: Attempt, stream: str, span: range) -> Kept | None:
    """None if the log's end has moved on since the span was found, and some of it has been deleted."""
    rows = list(logs.chunks_within(attempt, stream, span).values_list("start", "line", "order", "data"))
    data = b"".join(row[3] for row in rows)
    if not rows or rows[0][0] > span.start or rows[0][0] + len(data) < span.stop:
        return None
    start, line = rows[0][:2]
    starts, orders = [row[0] for row in rows], [row[2] for row in rows]
    piece = Kept(stream, start, data[: span.stop - start], line if start else 0, starts, orders)
    piece.drop_before(span.start)
    return piece


def _gap(stream: str, span: range, dropped: range, before: Kept | None, after: Kept | None) -> Gap:
    lines = None
    if before and after and before.line is not None and after.line is not None:
        lines = after.line - before.line - before.data.count(b"\n")
    other_size = after.other_size(after.start) if after else before.other_size(before.stop - 1) if before else 0
    is_over_limit = bool(dropped) and span.start >= dropped.start and span.start < dropped.stop
    return Gap(stream, span.start, span.stop, lines, is_over_limit, other_size)
