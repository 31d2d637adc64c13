"""A task's attempts and waits as bars, in a lane for each worker. Positions are percentages of the width."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from apps.jobs.models import UNFINISHED, Attempt, Job, Task
from controlplane.core.failures.counting import CountsAs
from controlplane.core.outcomes import FAILURES
from controlplane.core.parsing.units import format_duration

_THINNEST = 0.6


class _Span(NamedTuple):
    lane: str
    kind: str
    start: datetime
    end: datetime
    title: str


@dataclass(frozen=True, slots=True)
class Bar:
    kind: str
    left: float
    width: float
    title: str


@dataclass(frozen=True, slots=True)
class Timeline:
    lanes: dict[str, list[Bar]]
    ticks: list[str]
    now: float | None
    generations: dict[int, float]


def state_of(attempt: Attempt) -> str:
    """The job state whose colour and shape an attempt borrows."""
    if attempt.ended_at is None:
        return "running"
    if attempt.counts_as == CountsAs.SUCCEEDED:
        return "succeeded"
    return "failed" if attempt.is_failure or attempt.counts_as_failure else "cancelled"


def timeline(task: Task, attempts: Sequence[Attempt], now: datetime) -> Timeline | None:
    """`attempts` are the task's latest, oldest first."""
    if not attempts:
        return None
    return _draw(list(_spans(task, attempts, now)), now if task.state in UNFINISHED else None)


def ranks_timeline(job: Job, attempts: Sequence[Attempt], now: datetime) -> Timeline | None:
    """A lane for each rank of a group, and a mark where each later generation begins."""
    spans = []
    generations: dict[int, datetime] = {}
    for attempt in sorted(attempts, key=lambda attempt: (attempt.task_index, attempt.number)):
        lane = "driver" if attempt.is_driver else f"rank {attempt.task_index}"
        end = attempt.ended_at or now
        label = f"Attempt {attempt.number} on {attempt.worker}, generation {attempt.generation}"
        spans.append(_span(lane, "pending", attempt.assigned_at, attempt.started_at or end, f"{label}: waiting"))
        if attempt.started_at or attempt.outcome in FAILURES:
            label = f"{label}: {attempt.ending or 'running'}"
            spans.append(_span(lane, state_of(attempt), attempt.started_at or end, end, label))
        began = generations.get(attempt.generation or 0, attempt.assigned_at)
        generations[attempt.generation or 0] = min(began, attempt.assigned_at)
    later = {number: at for number, at in generations.items() if number > 1}
    return _draw(spans, None if job.is_finished else now, later) if spans else None


def _draw(spans: Sequence[_Span], now: datetime | None, marks: Mapping[int, datetime] = {}) -> Timeline:
    begin = min(span.start for span in spans)
    length = max(max(span.end for span in spans) - begin, timedelta(milliseconds=1))
    lanes: dict[str, list[Bar]] = {span.lane: [] for span in spans}
    for span in sorted(spans, key=lambda span: span.kind not in ("backoff", "pending")):  # runs are drawn on top
        width = max(_THINNEST, (span.end - span.start) / length * 100)
        left = min((span.start - begin) / length * 100, 100 - width)
        lanes[span.lane].append(Bar(span.kind, round(left, 2), round(width, 2), span.title))
    ticks = [format_duration(length.total_seconds() * share) for share in (0, 0.5, 1)]
    positions = {number: round((at - begin) / length * 100, 2) for number, at in sorted(marks.items())}
    return Timeline(lanes, ticks, round(min(100, (now - begin) / length * 100), 2) if now else None, positions)


def _spans(task: Task, attempts: Sequence[Attempt], now: datetime) -> Iterator[_Span]:
    previous = None
    for attempt in attempts:
        start = attempt.started_at or attempt.assigned_at
        if previous:
            yield from _waits(attempt.worker, previous, start)
        elif attempt.number == 1 and not task.job.behaviour.has_many_tasks:
            yield _span(attempt.worker, "pending", task.job.created_at, start, "Waiting")
        label = f"Attempt {attempt.number}: {attempt.ending or 'running'}"
        yield _span(attempt.worker, state_of(attempt), start, attempt.ended_at or now, label)
        previous = attempt
    if previous and previous.ended_at and task.state in UNFINISHED:
        yield from _waits("(next)", previous, max(now, task.due_at or now))


def _waits(lane: str, after: Attempt, until: datetime) -> Iterator[_Span]:
    assert after.ended_at
    due_at = min(until, after.ended_at + timedelta(seconds=after.decision["delay"] if after.decision else 0))
    if due_at > after.ended_at:
        yield _span(lane, "backoff", after.ended_at, due_at, "Backoff")
    if until > due_at:
        yield _span(lane, "pending", due_at, until, "Waiting")


def _span(lane: str, kind: str, start: datetime, end: datetime, label: str) -> _Span:
    return _Span(
        lane, kind, start, max(start, end), f"{label}, {format_duration(max(0, (end - start).total_seconds()))}"
    )
