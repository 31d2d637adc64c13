"""A window on a log: a bounded number of its lines, or of those that hold some text, before or after a place."""

import heapq
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from apps.jobs.models import Attempt
from apps.jobs.queries.output import sections
from apps.jobs.queries.output.sections import Cursor, Gap, Kept, Section
from controlplane.core.failures.terminal import readable, without_escapes

_BLOCK_BYTES = 4096  # a search looks at the lines of only those blocks that hold its text


class Line(NamedTuple):
    stream: str
    start: int
    stop: int
    number: int | None  # in its own stream
    text: str
    other_size: int  # when its last byte came

    @property
    def position(self) -> int:
        return self.stop - 1 + self.other_size


class Bounds(NamedTuple):
    lines: int
    bytes: int  # that are read of each stream


@dataclass(frozen=True, slots=True)
class Window:
    """It has every line from `start` to `stop`, or every one that matches, and a `Gap` for what is not kept."""

    rows: list[Line | Gap]
    start: Cursor
    stop: Cursor
    awaited: int  # bytes that would belong to it, but for a chunk that is still on its way


@dataclass(frozen=True, slots=True)
class Reader:
    attempt: Attempt
    streams: Sequence[str]
    sizes: Cursor
    now: datetime
    sought: str = ""

    def before(self, place: Cursor, bounds: Bounds) -> Window:
        read = {
            name: sections.read_before(self.attempt, name, self.now, self.sizes[name], place[name], bounds.bytes)
            for name in self.streams
        }
        rows, left_out = self._merged(read, bounds.lines, is_backward=True)
        start = {name: left_out[name].stop if name in left_out else read[name].start for name in read}
        stop = {name: section.stop for name, section in read.items()}
        return Window(rows[::-1], {**place, **start}, {**place, **stop}, sum(each.awaited for each in read.values()))

    def after(self, place: Cursor, bounds: Bounds) -> Window:
        read = {
            name: sections.read_after(self.attempt, name, self.now, self.sizes[name], place[name], bounds.bytes)
            for name in self.streams
        }
        rows, left_out = self._merged(read, bounds.lines, is_backward=False)
        start = {name: section.start for name, section in read.items()}
        stop = {name: left_out[name].start if name in left_out else read[name].stop for name in read}
        awaited = sum(section.awaited for name, section in read.items() if name not in left_out)
        return Window(rows, {**place, **start}, {**place, **stop}, awaited)

    def _merged(
        self, read: dict[str, Section], most: int, is_backward: bool
    ) -> tuple[list[Line | Gap], dict[str, Line | Gap]]:
        """The rows in the direction of reading, and the first of each stream that is left out."""
        sign = -1 if is_backward else 1
        # Past the place where one stream was cut, the other's lines would seem to have come alone.
        edges = [sign * _edge(each, is_backward) for each in read.values() if each.is_cut and each.pieces]
        found = [list(islice(self._rows(section, sign), most + 1)) for section in read.values()]
        rows: list[Line | Gap] = []
        left_out: dict[str, Line | Gap] = {}
        for row in heapq.merge(*found, key=attrgetter("position"), reverse=is_backward):
            if left_out or len(rows) == most or (edges and sign * row.position > min(edges)):
                left_out.setdefault(row.stream, row)
            else:
                rows.append(row)
        return rows, left_out

    def _rows(self, section: Section, step: int) -> Iterator[Line | Gap]:
        folded, pattern = self.sought.casefold(), pattern_for(self.sought)
        for piece in section.pieces[::step]:
            if isinstance(piece, Gap):
                yield piece
                continue
            for start, stop, ended in _blocks(piece)[::step]:
                block = piece.data[start:stop]
                if folded not in without_escapes(block).casefold():
                    continue
                for index, found in list(enumerate(re.finditer(rb"[^\n]*\n|[^\n]+", block), 1))[::step]:
                    if pattern.search(text := readable(found[0])):
                        first, end = (piece.start + start + offset for offset in found.span())
                        number = None if ended is None else ended + index
                        yield Line(piece.stream, first, end, number, text, piece.other_size(end - 1))


def pattern_for(sought: str) -> re.Pattern[str]:
    return re.compile(re.escape(sought), re.IGNORECASE)


def _blocks(piece: Kept) -> list[tuple[int, int, int | None]]:
    """Runs of whole lines in its data, each with the number of lines that had ended before it."""
    blocks, start, ended = [], 0, piece.line
    while start < len(piece.data):
        stop = piece.data.find(b"\n", start + _BLOCK_BYTES) + 1 or len(piece.data)
        blocks.append((start, stop, ended))
        start, ended = stop, None if ended is None else ended + piece.data.count(b"\n", start, stop)
    return blocks


def _edge(section: Section, is_backward: bool) -> int:
    piece = section.pieces[0 if is_backward else -1]
    return piece.position if isinstance(piece, Gap) else piece.position(piece.start if is_backward else piece.stop - 1)
