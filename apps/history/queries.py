"""Ended attempts, counted as they end and read back for charts and rates."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Q, QuerySet, Sum

from apps.accounts.permissions import Access
from apps.common.lookups import in_subtree
from apps.common.slots import Window, slot_of
from apps.history.models import Activity
from controlplane.core.parsing import names


class OutcomeCounts(NamedTuple):
    """The attempts of each `CountsAs`."""

    succeeded: int = 0
    retried: int = 0
    failed: int = 0

    @property
    def failures(self) -> int:
        return self.retried + self.failed

    @property
    def failure_percent(self) -> int | None:
        return percent(self.failures, sum(self))


_SUMS = [Sum(name) for name in OutcomeCounts._fields]


def percent(part: int, whole: int) -> int | None:
    """0 and 100 are kept for none and all."""
    return min(max(round(100 * part / whole), min(1, part)), 99 if part < whole else 100) if whole else None


def total(parts: Iterable[OutcomeCounts]) -> OutcomeCounts:
    return OutcomeCounts(*map(sum, zip(*parts, strict=True)))


def of_queue(queue: str, ran_in: str = "queue", job_queue: str = "job_queue") -> Q:
    """A queue's figures cover the attempts that ran in its subtree, and those of its jobs after a re-put."""
    return in_subtree(queue, ran_in) | in_subtree(queue, job_queue)


def by_worker(window: Window) -> dict[str, OutcomeCounts]:
    rows = Activity.objects.filter(window.slots, of=Activity.Of.WORKER).values_list("name")
    return {name: OutcomeCounts(*sums) for name, *sums in rows.annotate(*_SUMS)}


def by_queue(access: Access, window: Window) -> dict[str, OutcomeCounts]:
    """As `of_queue`, for every queue at once."""
    found: dict[str, list[OutcomeCounts]] = {}
    for name, job_queue, *sums in _in_queues(access, window).values_list("name", "job_queue").annotate(*_SUMS):
        for queue in {*names.lineage(name), *names.lineage(job_queue or name)}:
            found.setdefault(queue, []).append(OutcomeCounts(*sums))
    return {queue: total(parts) for queue, parts in found.items()}


def by_slot(access: Access, length: timedelta, step: int, now: datetime) -> dict[datetime, OutcomeCounts]:
    """Every step of the window, the oldest first."""
    window = Window(length, now)
    found: dict[datetime, list[OutcomeCounts]] = {slot: [] for slot in window.steps(step)}
    everywhere = Activity.objects.filter(window.slots, of=Activity.Of.ALL)
    rows = everywhere if access.queues is None else _in_queues(access, window)
    for slot, *sums in rows.values_list("slot").annotate(*_SUMS):
        found[slot_of(min(slot, now), step)].append(OutcomeCounts(*sums))  # the scheduler's clock may be ahead
    return {slot: total(parts) for slot, parts in found.items()}


def _in_queues(access: Access, window: Window) -> QuerySet[Activity]:
    return Activity.objects.filter(window.slots, access.rows("job_queue", app=None), of=Activity.Of.QUEUE)
