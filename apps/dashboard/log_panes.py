"""An attempt's log as a job's page shows it: which lines the URL asks for, and what must be said about the rest."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe

from apps.jobs.models import Attempt
from apps.jobs.queries import logs
from apps.jobs.queries.output import sections
from apps.jobs.queries.output.lines import Bounds, Line, Reader, Window, pattern_for
from apps.jobs.queries.output.sections import Cursor, Gap, format_cursor, other_than
from controlplane.core.parsing.errors import BadValue
from controlplane.wire.messages import STREAMS

_SHOWN = Bounds(lines=500, bytes=64 * 1024)
_SEARCHED = Bounds(lines=200, bytes=16 * 2**20)
_LEADING_UP = Bounds(lines=20, bytes=8 * 1024)  # before a line that was asked for
_LONGEST_SOUGHT = 200
_AROUND_A_MATCH = 150  # characters
_MATCHES_IN_A_LINE = 5


class Place(NamedTuple):
    """The parameter `lines`: "before" or "after" a cursor, or the name of the stream whose line begins at it."""

    relation: str
    cursor: Cursor

    def __str__(self) -> str:
        return f"{self.relation}:{format_cursor(self.cursor)}"


class Row(NamedTuple):
    stream: str
    start: int
    gap: Gap | None = None
    number: int | None = None
    text: str = ""
    place: Place | None = None  # of a match, to see the lines around it
    is_wanted: bool = False

    @property
    def label(self) -> str:
        return f"{self.stream.removeprefix('std')} {self.number or ''}".strip()


@dataclass(frozen=True, slots=True)
class Pane:
    name: str  # a stream's, or "both"
    rows: list[Row]
    start: str
    stop: str
    bytes_before: int
    bytes_after: int
    awaited: int
    opens_at: str  # "end", where it follows the log, or "bottom" or "top"

    @property
    def matches(self) -> int:
        return sum(row.gap is None for row in self.rows)

    @property
    def dropped(self) -> int:
        return sum(row.gap.size for row in self.rows if row.gap)

    @property
    def is_whole(self) -> bool:
        return not (self.bytes_before or self.bytes_after or self.awaited or self.dropped)

    @property
    def lacks_numbers(self) -> bool:
        return any(row.gap is None and row.number is None for row in self.rows)


@dataclass(frozen=True, slots=True)
class Log:
    sizes: Cursor
    over_limit: dict[str, int]  # the bytes that are not kept, of each stream that has any
    stream: str  # empty for both
    sought: str
    panes: list[Pane]
    is_ordered: bool
    is_arriving: bool  # its attempt has ended, and its worker has more to deliver

    @property
    def is_slow_to_read(self) -> bool:
        return bool(self.sought) and sum(self.sizes.values()) > 2**20


def log_of(attempt: Attempt, query: Mapping[str, object], now: datetime) -> Log:
    sizes = logs.sizes_of(attempt)
    chosen = str(query["stream"]) if query.get("stream") in STREAMS else ""
    sought = re.sub(r"[\x00-\x08\x0a-\x1f]", "", str(query.get("find", ""))[:_LONGEST_SOUGHT])
    streams: list[str] = [stream for stream in STREAMS if chosen in ("", stream)]
    is_ordered = not all(sizes.values()) or sections.is_ordered(attempt)
    groups = [streams] if is_ordered else [[stream] for stream in streams]
    place = _read_place(str(query.get("lines", "")))
    panes = [_pane(Reader(attempt, group, sizes, now, sought), place) for group in groups if any(map(sizes.get, group))]
    is_arriving = logs.is_arriving(attempt, now)
    over_limit = {stream: len(dropped) for stream in streams if (dropped := logs.dropped_from(attempt, sizes[stream]))}
    return Log(sizes, over_limit, chosen, sought, panes, is_ordered, is_arriving)


def _read_place(text: str) -> Place | None:
    relation, _, cursor = text.partition(":")
    with suppress(BadValue):
        return Place(relation, sections.read_cursor(cursor)) if relation in ("before", "after", *STREAMS) else None
    return None


def _pane(reader: Reader, place: Place | None) -> Pane:
    bounds = _SEARCHED if reader.sought else _SHOWN
    if place is None:
        window, opens_at = reader.before(reader.sizes, bounds), "end"
    elif place.relation == "before":
        window, opens_at = reader.before(place.cursor, bounds), "bottom"
    elif place.relation == "after":
        window, opens_at = reader.after(place.cursor, bounds), "top"
    else:
        window, opens_at = _around(reader, place, bounds), "top"
    return Pane(
        name="both" if len(reader.streams) > 1 else reader.streams[0],
        rows=[_row(row, reader, place) for row in window.rows],
        start=format_cursor(window.start),
        stop=format_cursor(window.stop),
        bytes_before=sum(window.start[stream] for stream in reader.streams),
        bytes_after=sum(reader.sizes[stream] - window.stop[stream] for stream in reader.streams) - window.awaited,
        awaited=window.awaited,
        opens_at=opens_at,
    )


def _around(reader: Reader, place: Place, bounds: Bounds) -> Window:
    return reader.after(reader.before(place.cursor, _LEADING_UP).start, bounds)


def _row(row: Line | Gap, reader: Reader, wanted: Place | None) -> Row:
    if isinstance(row, Gap):
        return Row(row.stream, row.start, gap=row)
    if reader.sought:
        other = other_than(row.stream)
        place = Place(row.stream, {row.stream: row.start, other: min(row.other_size, reader.sizes[other])})
        return Row(row.stream, row.start, None, row.number, _matches(row.text, reader.sought), place)
    is_wanted = wanted is not None and wanted.relation == row.stream and wanted.cursor[row.stream] == row.start
    return Row(row.stream, row.start, None, row.number, row.text, is_wanted=is_wanted)


def _matches(text: str, sought: str) -> SafeString:
    """The line with its first few matches marked, and its long stretches without one cut short."""
    between = pattern_for(sought).split(text, _MATCHES_IN_A_LINE)
    html, position = [], 0
    for index, stretch in enumerate(between):
        is_last = index == len(between) - 1
        html.append(_shortened(stretch, _AROUND_A_MATCH if index else 0, 0 if is_last else _AROUND_A_MATCH))
        position += len(stretch)
        if not is_last:
            html.append(format_html("<mark>{}</mark>", text[position : (position := position + len(sought))]))
    return mark_safe("".join(html))


def _shortened(text: str, head: int, tail: int) -> SafeString:
    if (left_out := len(text) - head - tail) < _AROUND_A_MATCH:
        return escape(text)
    note = format_html('<span class="muted">[… {} characters …]</span>', f"{left_out:,}")
    return format_html("{}{}{}", text[:head], note, text[len(text) - tail :])
