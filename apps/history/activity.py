"""Ended attempts, counted as they end and read back for charts and rates."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import F, Sum

from apps.common import bulk
from apps.common.slots import SPANS, slot_of, span_for
from apps.history.models import Activity, RetryTally
from apps.jobs.models import Attempt
from controlplane.core.failures.retry import FINAL
from controlplane.core.outcomes import Outcome
from controlplane.core.parsing.units import HOUR

LAST_RETRY = 10  # stands for all later ones too
_Amounts = dict[tuple[Any, ...], dict[str, float]]


class Ended(NamedTuple):
    succeeded: int = 0
    retried: int = 0
    failed: int = 0

    @property
    def failure_percent(self) -> int | None:
        return round(100 * (self.retried + self.failed) / sum(self)) if any(self) else None


def total(parts: Iterable[Ended]) -> Ended:
    return Ended(*map(sum, zip(*parts, strict=True)))


def record(ended: Iterable[Attempt], failed_tasks: Collection[int]) -> None:
    activity: _Amounts = defaultdict(lambda: defaultdict(int))
    retries: _Amounts = defaultdict(lambda: defaultdict(int))
    alike: Counter[tuple[datetime, str, str, str]] = Counter()
    for attempt in ended:
        if attempt.ended_at and (attempt.has_failed or attempt.outcome == Outcome.SUCCEEDED):
            is_final = attempt.has_failed and attempt.decision["action"] in FINAL
            column = "failed" if is_final else "retried" if attempt.has_failed else "succeeded"
            alike[attempt.ended_at.replace(second=0, microsecond=0), attempt.queue, attempt.worker, column] += 1
            if attempt.retry:
                retries[_retry_key(attempt)]["tried"] += 1
                retries[_retry_key(attempt)]["saved"] += not attempt.has_failed
    for (minute, queue, worker, column), count in alike.items():
        for span in SPANS:
            for of, name in zip(Activity.Of.values, ("", queue, worker), strict=True):
                activity[of, span, slot_of(minute, span), name][column] += count
    in_vain = Attempt.objects.filter(task__in=failed_tasks, retry__isnull=False, round=F("job__round"))
    for attempt in in_vain.defer("decision", "terms", "spent") if failed_tasks else ():
        if attempt.started_at and attempt.ended_at:
            retries[_retry_key(attempt)]["wasted"] += (attempt.ended_at - attempt.started_at).total_seconds()
    bulk.add(Activity, ("of", "span", "slot", "name"), activity)
    bulk.add(RetryTally, ("slot", "queue", "app", "worker", "retry", "in_place"), retries)


def _retry_key(attempt: Attempt) -> tuple[Any, ...]:
    assert attempt.ended_at
    number = min(attempt.retry or 1, LAST_RETRY)
    return slot_of(attempt.ended_at, HOUR), attempt.queue, attempt.app, attempt.worker, number, attempt.in_place


def by_name(of: str, length: timedelta, now: datetime) -> dict[str, Ended]:
    rows = Activity.objects.filter(of=of, span=span_for(length), slot__gt=now - length).values_list("name")
    return {name: Ended(*sums) for name, *sums in rows.annotate(Sum("succeeded"), Sum("retried"), Sum("failed"))}


def by_slot(length: timedelta, step: int, now: datetime) -> dict[datetime, Ended]:
    """Every step up to now, the oldest first."""
    last = slot_of(now, step)
    slots = [last - timedelta(seconds=step * back) for back in reversed(range(int(length.total_seconds()) // step))]
    found: dict[datetime, list[Ended]] = {slot: [] for slot in slots}
    rows = Activity.objects.filter(of=Activity.Of.ALL, span=span_for(length), slot__range=(slots[0], now))
    for slot, *sums in rows.values_list("slot", *Ended._fields):
        found[slot_of(slot, step)].append(Ended(*sums))
    return {slot: total(parts) for slot, parts in found.items()}
