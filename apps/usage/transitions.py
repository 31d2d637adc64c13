"""Adds ended attempts to the usage roll-ups."""

from collections.abc import Iterable

from apps.accounts.models import User
from apps.common.counters import increment
from apps.jobs.queries.summaries import Ended
from apps.usage.models import Usage
from apps.usage.queries import charged_to
from controlplane.core.outcomes import Outcome
from controlplane.core.usage import KEYS, Spent, roll_up


def record(ended: Iterable[Ended], undone: Iterable[Ended] = ()) -> None:
    """`undone` are taken out."""
    amounts = roll_up(_spent(ended))
    for key, earlier in roll_up(_spent(undone)).items():
        for name, amount in earlier.items():
            amounts[key][name] -= amount
    increment(Usage, (*KEYS, "job_queue"), amounts)


def _spent(ended: Iterable[Ended]) -> list[Spent]:
    attempts = list(ended)
    usernames = dict(
        User.objects.filter(id__in={each.owner for each in attempts if each.owner}).values_list("id", "username")
    )
    spent = []
    for attempt in attempts:
        has_failed = attempt.counts_as_failure
        is_in_vain = has_failed or (attempt.outcome == Outcome.LOST and not attempt.counts_as)
        if attempt.started_at or is_in_vain or attempt.counts_as:
            user = charged_to(attempt.schedule, usernames.get(attempt.owner or 0))
            account = attempt.queue, attempt.app, user, attempt.job_queue
            start, end = (attempt.started_at or attempt.ended_at).timestamp(), attempt.ended_at.timestamp()
            is_wasted = is_in_vain and not attempt.is_replica  # a replica has served until then
            spent.append(Spent(account, start, end, attempt.cpu_seconds, has_failed, is_wasted))
    return spent
