"""Causes of failure, with their counts and trends."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from django.db.models import F, QuerySet, Sum

from apps.accounts.permissions import Actor
from apps.failures.models import Cause, Tally
from apps.failures.queries.selection import Selection
from apps.jobs.models import State
from apps.jobs.queries import logs
from controlplane.core.failures import causes
from controlplane.core.policy import rules

MOST_LISTED = 100
_BUCKETS = 24
_SAMPLED = 200


@dataclass(slots=True)
class Summary:
    """One cause of failure, with its counts in the selected window."""

    cause: Cause
    count: int = 0
    trend: list[int] = field(default_factory=list)
    by_worker: Counter[str] = field(default_factory=Counter)

    @property
    def workers(self) -> list[dict[str, Any]]:
        return [{"name": name, "count": count} for name, count in self.by_worker.most_common()]


def visible_causes(actor: Actor) -> QuerySet[Cause]:
    return Cause.objects.filter(app__in=actor.apps) if actor.apps else Cause.objects.all()


def summaries(selection: Selection, only: Cause | None = None, most: int = MOST_LISTED) -> list[Summary]:
    """The most frequent first. The window's start is rounded down to a slot."""
    start = selection.start
    tallies = Tally.objects.filter(selection.condition("cause__app"), span=selection.span, slot__gte=start)
    totals = (tallies.filter(cause=only) if only else tallies).values_list("cause").annotate(total=Sum("count"))
    counts = {only.pk: 0} if only else {}
    counts |= dict(totals.order_by("-total", "cause")[:most])
    stored = Cause.objects.in_bulk(counts)
    found = {pk: Summary(stored[pk], count, [0] * _BUCKETS) for pk, count in counts.items()}
    listed = tallies.filter(cause__in=counts)
    for cause, worker, count in listed.values_list("cause", "worker").annotate(total=Sum("count")):
        found[cause].by_worker[worker] = count
    for cause, slot, count in listed.values_list("cause", "slot").annotate(total=Sum("count")):
        share = (slot - start) / (selection.now - start) if selection.now > slot else 1
        found[cause].trend[min(_BUCKETS - 1, int(share * _BUCKETS))] += count
    return list(found.values())


def draft_rule(cause: Cause) -> dict[str, Any]:
    """It reruns for free if retries have cured this cause, and else fails at once."""
    latest = list(cause.attempts.annotate(task_state=F("task__state")).order_by("-id")[:_SAMPLED])
    cured = any(attempt.task_state == State.SUCCEEDED for attempt in latest)
    if cause.exception:
        conditions = causes.draft_exception_rule(cause.exception)
    else:
        sample = next(iter(logs.tails(latest[:1], rules.OUTPUT_SEARCHED).values()), ())
        conditions = causes.draft_rule(cause.outcome, cause.exit_code, cause.signal, cause.line, sample)
    return conditions | {"action": "retry_free" if cured else "fail"}
