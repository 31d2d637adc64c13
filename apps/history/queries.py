"""Ended attempts, counted as they end and read back for charts and rates."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Sum

from apps.accounts.permissions import Access
from apps.common.slots import slot_of, span_for
from apps.history.models import Activity


class OutcomeCounts(NamedTuple):
    """How many attempts succeeded, failed and were retried, or failed for good."""

    succeeded: int = 0
    retried: int = 0
    failed: int = 0

    @property
    def failure_percent(self) -> int | None:
        return round(100 * (self.retried + self.failed) / sum(self)) if any(self) else None


def total(parts: Iterable[OutcomeCounts]) -> OutcomeCounts:
    return OutcomeCounts(*map(sum, zip(*parts, strict=True)))


def by_name(of: str, length: timedelta, now: datetime) -> dict[str, OutcomeCounts]:
    rows = Activity.objects.filter(of=of, span=span_for(length), slot__gt=now - length).values_list("name")
    return {
        name: OutcomeCounts(*sums) for name, *sums in rows.annotate(Sum("succeeded"), Sum("retried"), Sum("failed"))
    }


def by_slot(access: Access, length: timedelta, step: int, now: datetime) -> dict[datetime, OutcomeCounts]:
    """Every step up to now, the oldest first."""
    last = slot_of(now, step)
    slots = [last - timedelta(seconds=step * back) for back in reversed(range(int(length.total_seconds()) // step))]
    found: dict[datetime, list[OutcomeCounts]] = {slot: [] for slot in slots}
    of = Activity.Of.ALL if access.queues is None else Activity.Of.QUEUE
    rows = Activity.objects.filter(
        access.rows("name", app=None), of=of, span=span_for(length), slot__range=(slots[0], now)
    )
    for slot, *sums in rows.values_list("slot", *OutcomeCounts._fields):
        found[slot_of(slot, step)].append(OutcomeCounts(*sums))
    return {slot: total(parts) for slot, parts in found.items()}
