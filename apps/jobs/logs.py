"""Attempts' output: stored as it arrives, and read back as its head and its tail."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Max

from apps.jobs.models import Attempt, LogChunk
from controlplane.wire.messages import Chunk
from controlplane.worker.output import split_limit

_BYTES_PER_QUERY = 2**20


def store(chunks: Sequence[tuple[Attempt, Chunk]]) -> None:
    rows = [
        LogChunk(
            attempt=attempt,
            stream=chunk.stream,
            start=chunk.offset,
            end=chunk.offset + len(chunk.data),
            data=chunk.data,
        )
        for attempt, chunk in chunks
    ]
    LogChunk.objects.bulk_create(rows, ignore_conflicts=True)
    latest = {(row.attempt, row.stream): row.end for row in sorted(rows, key=lambda row: row.end)}
    for (attempt, stream), size in latest.items():
        if gap := _dropped(attempt, size):
            attempt.chunks.filter(stream=stream, start__gte=gap.start, end__lte=gap.stop).delete()


def _dropped(attempt: Attempt, size: int) -> range:
    """The offsets between the head and the tail, for a stream that has reached this size."""
    if (limit := attempt.terms["log_limit"]) is None:
        return range(0)
    head, tail = split_limit(limit)
    return range(head, size - tail)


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
                yield f"\n[... {len(span):,} bytes not kept ...]\n".encode()
                continue
            for start in range(span.start, span.stop, _BYTES_PER_QUERY):
                stop = min(span.stop, start + _BYTES_PER_QUERY)
                rows = self.attempt.chunks.filter(stream=self.stream, start__lt=stop, end__gt=start).order_by("start")
                yield b"".join(bytes(row.data)[max(0, start - row.start) : stop - row.start] for row in rows)


def excerpt(attempt: Attempt, stream: str, now: datetime, offset: int = 0, tail: int | None = None) -> Excerpt:
    chunks = attempt.chunks.filter(stream=stream)
    final_size = getattr(attempt, f"{stream}_size")
    size = final_size or chunks.aggregate(size=Max("end"))["size"] or 0
    start = position = min(size, offset if tail is None else max(0, size - tail))
    dropped = _dropped(attempt, size)
    # A worker repeats a lost chunk, so a hole is waited for until that can no longer be expected.
    settled = attempt.ended_at is not None and now - attempt.ended_at > timedelta(seconds=settings.WORKER_TIMEOUT)

    spans: list[tuple[range, bool]] = []
    stored = chunks.filter(end__gt=start, start__lt=size).order_by("start").values_list("start", "end")
    for piece in [*_outside(dropped, stored), range(size, size)]:
        if piece.start > position:
            # While a loud program runs, its worker drops more than the size known here accounts for.
            in_gap = bool(dropped) and position >= dropped.start and (piece.start <= dropped.stop or final_size is None)
            if not (settled or in_gap):
                break
            spans.append((range(position, piece.start), False))
            position = piece.start
        if piece.stop > position:
            joined = spans.pop()[0].start if spans and spans[-1][1] else position
            spans.append((range(joined, piece.stop), True))
            position = piece.stop
    return Excerpt(attempt, stream, spans, start, position, size, attempt.ended_at is not None and position == size)


def _outside(dropped: range, chunks: Iterable[tuple[int, int]]) -> Iterator[range]:
    for start, end in chunks:
        parts = (range(start, min(end, dropped.start)), range(max(start, dropped.stop), end))
        yield from filter(None, parts) if dropped else [range(start, end)]
