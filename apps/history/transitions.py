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
from controlplane.core.failures.retry import FINAL
from controlplane.core.outcomes import Outcome
from controlplane.core.parsing.units import HOUR

_Amounts = dict[tuple[Any, ...], dict[str, float]]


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
                own = retries[_retry_key(attempt, attempt.task.job.queue)]
                own["tried"] += 1
                own["saved"] += not attempt.has_failed
    for (minute, queue, worker, column), count in alike.items():
        for span in SPANS:
            for of, name in zip(Activity.Of.values, ("", queue, worker), strict=True):
                activity[of, span, slot_of(minute, span), name][column] += count
    in_vain = Attempt.objects.filter(task__in=failed_tasks, retry__isnull=False, round=F("job__round"))
    for attempt in (
        in_vain.defer("decision", "terms", "spent").annotate(job_queue=F("job__queue")) if failed_tasks else ()
    ):
        if attempt.started_at and attempt.ended_at:
            took = (attempt.ended_at - attempt.started_at).total_seconds()
            retries[_retry_key(attempt, attempt.job_queue)]["wasted"] += took
    increment(Activity, ("of", "span", "slot", "name"), activity)
    increment(RetryTally, ("slot", "queue", "job_queue", "app", "worker", "version", "retry", "in_place"), retries)


def _retry_key(attempt: Attempt, job_queue: str) -> tuple[Any, ...]:
    assert attempt.ended_at
    number = min(attempt.retry or 1, LAST_RETRY)
    where = (attempt.queue, job_queue, attempt.app, attempt.worker, attempt.version or 0)
    return slot_of(attempt.ended_at, HOUR), *where, number, attempt.in_place
