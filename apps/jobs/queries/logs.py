"""Attempts' output: stored as it arrives, and read back as its head and its tail."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import reduce
from operator import or_

from django.conf import settings
from django.db.models import BigIntegerField, Max, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce

from apps.jobs.models import Attempt, LogChunk
from apps.workers.models import Worker
from controlplane.core.policy.rules import OUTPUT_SEARCHED
from controlplane.wire.log_limit import gap, gap_note
from controlplane.wire.messages import STREAMS

_BYTES_PER_QUERY = 2**20
PATIENCE = 30  # seconds for which the end of a log is waited for
_TAILS_PER_QUERY = 100
_LARGEST_CHUNK = 256 * 1024  # from a worker of 0.1.0
_LONGEST_DELIVERY = timedelta(hours=3)


def tails(attempts: Sequence[Attempt], length: int) -> dict[int, tuple[bytes, ...]]:
    """What is stored of the last bytes of each stream, by attempt id. Its end need not be written yet."""
    found: dict[int, tuple[bytes, ...]] = {}
    for first in range(0, len(attempts), _TAILS_PER_QUERY):
        batch = attempts[first : first + _TAILS_PER_QUERY]
        found |= _last_bytes(batch, _stored_sizes(batch), length)
    return found


def final_tails(attempts: Sequence[Attempt], length: int) -> dict[int, tuple[bytes, ...]]:
    """As `tails`, of a few attempts that have ended. It looks only near their ends, however many chunks they have."""
    sizes: dict[tuple[int, str], int] = {
        (each.pk, name): size for each in attempts for name in STREAMS if (size := getattr(each, f"{name}_size"))
    }
    return _last_bytes(attempts, sizes, length, reach=length + _LARGEST_CHUNK)


def _last_bytes(
    attempts: Sequence[Attempt], sizes: dict[tuple[int, str], int], length: int, reach: int | None = None
) -> dict[int, tuple[bytes, ...]]:
    if not sizes:
        return {}
    wanted = (
        Q(attempt=attempt, stream=stream, end__gt=size - length, start__gte=size - (reach or size))
        for (attempt, stream), size in sizes.items()
    )
    parts: dict[tuple[int, str], list[bytes]] = {key: [] for key in sizes}
    for row in LogChunk.objects.filter(reduce(or_, wanted)).order_by("start"):
        size = sizes[row.attempt_id, row.stream]
        parts[row.attempt_id, row.stream].append(bytes(row.data)[max(0, size - length - row.start) :])
    return {each.pk: tuple(b"".join(parts.get((each.pk, name), ())) for name in STREAMS) for each in attempts}


def incomplete(attempts: Sequence[Attempt]) -> set[int]:
    """The ids of those ended attempts whose last output is still on its way."""
    ends = [((attempt.pk, stream), end) for attempt in attempts for stream in STREAMS if (end := _end(attempt, stream))]
    missing: dict[tuple[int, str], int] = {key: len(end) for key, end in ends}
    for first in range(0, len(ends), _TAILS_PER_QUERY):
        batch: dict[tuple[int, str], range] = dict(ends[first : first + _TAILS_PER_QUERY])
        wanted = (Q(attempt=attempt, stream=stream, end__gt=end.start) for (attempt, stream), end in batch.items())
        stored = LogChunk.objects.filter(reduce(or_, wanted)).values_list("attempt", "stream", "start", "end")
        for attempt, stream, start, stop in stored:
            missing[attempt, stream] -= stop - max(start, batch[attempt, stream].start)
    return {attempt for (attempt, _), size in missing.items() if size > 0}


def _end(attempt: Attempt, stream: str) -> range:
    """The last offsets, as far as they are kept and a rule would read them."""
    size = getattr(attempt, f"{stream}_size") or 0
    dropped = dropped_from(attempt, size) if size else range(0)
    return range(max(size - OUTPUT_SEARCHED, dropped.stop if dropped else 0), size)


def _stored_sizes(attempts: Sequence[Attempt]) -> dict[tuple[int, str], int]:
    """How far each stream has been stored, by attempt id and stream."""
    if not attempts:
        return {}
    ends = LogChunk.objects.filter(attempt__in=attempts).values_list("attempt", "stream").annotate(size=Max("end"))
    return {(attempt, stream): size for attempt, stream, size in ends}


def dropped_from(attempt: Attempt, size: int) -> range:
    return gap(attempt.terms["log_limit"], size)


@dataclass(frozen=True, slots=True)
class Excerpt:
    """Part of a log. Offsets count the stream as the program wrote it, with what was dropped."""

    attempt: Attempt
    stream: str
    spans: list[tuple[range, bool]]  # offsets, and whether they are stored
    start: int
    next_offset: int
    size: int
    complete: bool

    def __iter__(self) -> Iterator[bytes]:
        for span, stored in self.spans:
            if not stored:
                yield gap_note(len(span))
                continue
            for start in range(span.start, span.stop, _BYTES_PER_QUERY):
                stop = min(span.stop, start + _BYTES_PER_QUERY)
                rows = chunks_within(self.attempt, self.stream, range(start, stop))
                yield b"".join(bytes(row.data)[max(0, start - row.start) : stop - row.start] for row in rows)


def chunks_within(attempt: Attempt, stream: str, span: range) -> QuerySet[LogChunk]:
    """Only `start` has an index, so the search begins at the last chunk that starts before the span."""
    chunks = LogChunk.objects.filter(attempt=attempt, stream=stream)
    first = Subquery(chunks.filter(start__lte=span.start).order_by("-start").values("start")[:1])
    lowest = Coalesce(first, 0, output_field=BigIntegerField())
    return chunks.filter(start__gte=lowest, start__lt=span.stop, end__gt=span.start).order_by("start")


def size_of(attempt: Attempt, stream: str) -> int:
    """How many bytes the program is known to have written."""
    last = attempt.chunks.filter(stream=stream).order_by("-start").values_list("end", flat=True)
    return getattr(attempt, f"{stream}_size") or last.first() or 0


def sizes_of(attempt: Attempt) -> dict[str, int]:
    return {stream: size_of(attempt, stream) for stream in STREAMS}


def excerpt(attempt: Attempt, stream: str, now: datetime, offset: int = 0, tail: int | None = None) -> Excerpt:
    size = size_of(attempt, stream)
    start = min(size, offset if tail is None else max(0, size - tail))
    return excerpt_within(attempt, stream, now, range(start, size), size)


def excerpt_within(attempt: Attempt, stream: str, now: datetime, wanted: range, size: int) -> Excerpt:
    """It ends early where a chunk is still on its way."""
    final_size = getattr(attempt, f"{stream}_size")
    start = position = wanted.start
    dropped = dropped_from(attempt, size)

    spans: list[tuple[range, bool]] = []
    stored = chunks_within(attempt, stream, wanted).values_list("start", "end") if wanted else ()
    pieces = (range(min(piece.start, wanted.stop), min(piece.stop, wanted.stop)) for piece in _outside(dropped, stored))
    for piece in [*pieces, range(wanted.stop, wanted.stop)]:
        if piece.start > position:
            # While a loud program runs, its worker drops more than the size known here accounts for.
            in_gap = bool(dropped) and position >= dropped.start and (piece.start <= dropped.stop or final_size is None)
            if not in_gap and _may_still_come(attempt, now):
                break
            spans.append((range(position, piece.start), False))
            position = piece.start
        if piece.stop > position:
            joined = spans.pop()[0].start if spans and spans[-1][1] else position
            spans.append((range(joined, piece.stop), True))
            position = piece.stop
    return Excerpt(attempt, stream, spans, start, position, size, attempt.ended_at is not None and position == size)


def is_arriving(attempt: Attempt, now: datetime) -> bool:
    """Whether it has ended, and its worker has yet to deliver some of its output."""
    if attempt.ended_at is None or not _may_still_come(attempt, now):
        return False
    return not all(excerpt(attempt, stream, now).complete for stream in STREAMS)


def _may_still_come(attempt: Attempt, now: datetime) -> bool:
    """A worker repeats a lost chunk, and on a slow link it may have much to send first."""
    age = now - (attempt.ended_at or now)
    if age <= timedelta(seconds=settings.WORKER_TIMEOUT):
        return True
    behind = Worker.objects.filter(name=attempt.worker, presence=Worker.Presence.ONLINE, log_backlog__gt=0)
    return age < _LONGEST_DELIVERY and behind.exists()


def _outside(dropped: range, chunks: Iterable[tuple[int, int]]) -> Iterator[range]:
    for start, end in chunks:
        parts = (range(start, min(end, dropped.start)), range(max(start, dropped.stop), end))
        yield from filter(None, parts) if dropped else [range(start, end)]
