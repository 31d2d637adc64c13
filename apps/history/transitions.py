"""Adding ended attempts to the roll-ups."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any

from django.db.models import F

from apps.common.counters import increment
from apps.common.slots import SPANS, slot_of
from apps.history.models import LAST_RETRY, Activity, RetryTally
from apps.jobs.models import Attempt
from apps.jobs.queries.summaries import Ended
from controlplane.core.failures.counting import CountsAs

_Amounts = dict[tuple[Any, ...], dict[str, float]]
_RETRY_KEYS = ("span", "slot", "queue", "job_queue", "app", "worker", "version", "retry", "in_place")


def record(ended: Iterable[Ended], failed_tasks: Collection[int], undone: Iterable[Ended] = ()) -> None:
    """`undone` were recorded before, with decisions that have changed since, and are taken out."""
    activity: _Amounts = defaultdict(lambda: defaultdict(int))
    retries: _Amounts = defaultdict(lambda: defaultdict(int))
    alike: Counter[tuple[datetime, str, str, str, str, str]] = Counter()
    for attempts, sign in ((ended, 1), (undone, -1)):
        for attempt in attempts:
            if column := attempt.counts_as:
                minute, job_queue = attempt.ended_at.replace(second=0, microsecond=0), attempt.job_queue
                alike[minute, attempt.queue, job_queue, attempt.worker, attempt.app, column.value] += sign
                for key in _retry_keys(attempt, job_queue) if attempt.retry else ():
                    retries[key]["tried"] += sign
                    retries[key]["saved"] += sign * (column == CountsAs.SUCCEEDED)
    for (minute, queue, job_queue, worker, app, name), count in alike.items():
        places = ("", ""), (queue, job_queue), (worker, ""), (app, job_queue)
        for span in SPANS:
            for of, where in zip(Activity.Of.values, places, strict=True):
                activity[of, span, slot_of(minute, span), *where][name] += count
    in_vain = Attempt.objects.filter(task__in=failed_tasks, retry__isnull=False, round=F("job__round"))
    for row in in_vain.defer("decision", "terms", "spent").annotate(job_queue=F("job__queue")) if failed_tasks else ():
        if row.started_at and row.ended_at:
            took = (row.ended_at - row.started_at).total_seconds()
            for key in _retry_keys(row, row.job_queue):
                retries[key]["wasted"] += took
    increment(Activity, ("of", "span", "slot", "name", "job_queue"), activity)
    increment(RetryTally, _RETRY_KEYS, retries)


def _retry_keys(attempt: Attempt | Ended, job_queue: str) -> list[tuple[Any, ...]]:
    assert attempt.ended_at
    number = min(attempt.retry or 1, LAST_RETRY)
    where = (attempt.queue, job_queue, attempt.app, attempt.worker, attempt.version or 0)
    return [(span, slot_of(attempt.ended_at, span), *where, number, attempt.in_place) for span in SPANS]
