"""Storing attempts' output as it arrives."""

from collections.abc import Sequence

import msgspec

from apps.jobs.models import Attempt, LogChunk
from apps.jobs.queries.logs import dropped_from
from controlplane.wire.messages import Chunk


def store(chunks: Sequence[tuple[Attempt, Chunk]]) -> None:
    rows = [
        LogChunk(
            attempt=attempt,
            stream=chunk.stream,
            start=chunk.offset,
            end=chunk.offset + len(chunk.data),
            data=chunk.data,
            line=chunk.line,
            order=msgspec.msgpack.encode(chunk.order) if chunk.order else None,
        )
        for attempt, chunk in chunks
    ]
    LogChunk.objects.bulk_create(rows, ignore_conflicts=True)
    latest = {(row.attempt, row.stream): row.end for row in sorted(rows, key=lambda row: row.end)}
    for (attempt, stream), end in latest.items():
        if dropped := dropped_from(attempt, getattr(attempt, f"{stream}_size") or end):
            attempt.chunks.filter(stream=stream, start__gte=dropped.start, end__lte=dropped.stop).delete()
