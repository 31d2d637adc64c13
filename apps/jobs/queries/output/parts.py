"""A log as parts, each of them bytes of one stream, for those who read it from start to end."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from apps.jobs.models import Attempt
from apps.jobs.queries import logs
from apps.jobs.queries.output import sections
from apps.jobs.queries.output.sections import START, Cursor, Gap, Section

_PAGE_BYTES = 2**20  # of each stream
_PAGE_PARTS = 5000


class Part(NamedTuple):
    position: int
    stream: str
    offset: int
    other_size: int
    line: int | None  # the number of the line in which it begins
    data: bytes
    dropped: int = 0


@dataclass(frozen=True, slots=True)
class Page:
    parts: list[Part]
    next: Cursor
    sizes: Cursor
    has_more: bool  # that can be read at once
    complete: bool
    is_ordered: bool


def page(
    attempt: Attempt, streams: Sequence[str], now: datetime, after: Cursor = START, tail: int | None = None
) -> Page:
    """A part is held back while something that came before it is still on its way."""
    sizes = logs.sizes_of(attempt)
    if tail is not None:
        after = {stream: max(0, size - tail) for stream, size in sizes.items()}
    read = {name: sections.read_after(attempt, name, now, sizes[name], after[name], _PAGE_BYTES) for name in streams}
    reached = {**after, **{stream: section.start for stream, section in read.items()}}
    is_ordered, has_ended = sections.is_ordered(attempt), attempt.ended_at is not None

    parts: list[Part] = []
    has_more = any(section.is_cut for section in read.values())
    for part in heapq.merge(*map(_parts, read.values())):
        if len(parts) == _PAGE_PARTS:
            has_more = True
            break
        if (other := read.get(sections.other_than(part.stream))) and part.other_size > other.stop:
            if other.is_cut and parts:
                break
            if not other.is_cut and is_ordered and (other.awaited or not has_ended):
                has_more = False
                break
        parts.append(part)
        reached[part.stream] = part.offset + len(part.data) + part.dropped
    complete = has_ended and all(reached[stream] == sizes[stream] for stream in streams)
    return Page(parts, reached, sizes, has_more, complete, is_ordered)


def _parts(section: Section) -> Iterator[Part]:
    for piece in section.pieces:
        if isinstance(piece, Gap):
            yield Part(piece.position, piece.stream, piece.start, piece.other_size, None, b"", piece.size)
            continue
        line = None if piece.line is None else piece.line + 1
        for span, other_size in piece.runs():
            data = piece.data[span.start - piece.start : span.stop - piece.start]
            yield Part(span.start + other_size, piece.stream, span.start, other_size, line, data)
            line = line and line + data.count(b"\n")
