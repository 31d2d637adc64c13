"""Ended attempts over time, with policy changes and new versions marked. Positions are percentages of the plot."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from apps.accounts.permissions import Access
from apps.catalog.models import Definition
from apps.catalog.permissions import apps_within
from apps.catalog.queries import with_changes
from apps.configuration.queries import visible_revisions
from apps.history import queries
from apps.history.queries import OutcomeCounts
from apps.policies.models import Revision
from controlplane.core.parsing.units import HOUR, MINUTE, format_duration
from controlplane.core.policy.diff import describe

WINDOWS = {"1h": (timedelta(hours=1), MINUTE), "24h": (timedelta(days=1), HOUR), "7d": (timedelta(days=7), 4 * HOUR)}
_LOOKS = {"succeeded": "succeeded", "retried": "backoff", "failed": "failed"}
_MOST_MARKS = 30


class Block(NamedTuple):
    look: str
    top: float
    height: float


class Column(NamedTuple):
    left: float
    blocks: list[Block]
    title: str


class Mark(NamedTuple):
    left: float
    revision: Revision
    changes: str


class VersionMark(NamedTuple):
    left: float
    definition: Definition
    fields: str


@dataclass(frozen=True, slots=True)
class Chart:
    columns: list[Column]
    width: float
    peak: int
    step: str
    total: OutcomeCounts
    ticks: list[str]
    marks: list[Mark]
    versions: list[VersionMark]


def chart(access: Access, window: str, now: datetime) -> Chart:
    length, step = WINDOWS[window]
    slots = queries.by_slot(access, length, step, now)
    begin, peak = next(iter(slots)), max(map(sum, slots.values()))
    drawn = timedelta(seconds=step * len(slots))
    columns = [
        Column(round((slot - begin) / drawn * 100, 2), _blocks(ended, peak), _title(now - slot, ended))
        for slot, ended in slots.items()
        if any(ended)
    ]
    edits = visible_revisions(access).filter(created_at__gte=begin)
    marks = [
        Mark(round((edit.created_at - begin) / drawn * 100, 2), edit, "; ".join(describe(edit.before, edit.after)))
        for edit in edits.select_related("policy").order_by("-id")[:_MOST_MARKS]
    ]
    new = Definition.objects.filter(number__gt=1, created_at__gte=begin).order_by("-created_at", "-id")
    new = new if access.is_everything else new.filter(app_name__in=apps_within(access).values("name"))
    versions = [
        VersionMark(round((each.created_at - begin) / drawn * 100, 2), each, ", ".join(c.field for c in changes))
        for each, changes in with_changes(list(new[:_MOST_MARKS]))
    ]
    ticks = [f"{format_duration(length.total_seconds() * share)} ago" for share in (1, 0.5)]
    width = round(80 / len(slots), 2)
    total = queries.total(slots.values())
    return Chart(columns, width, peak, format_duration(step), total, [*ticks, "now"], marks, versions)


def _blocks(ended: OutcomeCounts, peak: int) -> list[Block]:
    blocks, top = [], 100.0
    for name, count in ended._asdict().items():
        if count:
            height = max(1, count / peak * 96)
            blocks.append(Block(_LOOKS[name], round(top := top - height, 2), round(height, 2)))
    return blocks


def _title(ago: timedelta, ended: OutcomeCounts) -> str:
    counts = ", ".join(f"{count:,} {name}" for name, count in ended._asdict().items())
    return f"From {format_duration(round(ago.total_seconds()))} ago: {counts}"
