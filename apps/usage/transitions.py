"""Adds ended attempts to the usage roll-ups."""

from collections.abc import Iterable

from apps.accounts.models import User
from apps.common.counters import increment
from apps.jobs.models import Attempt
from apps.usage.models import Usage
from apps.usage.queries import charged_to
from controlplane.core.outcomes import Outcome
from controlplane.core.usage import KEYS, Spent, roll_up


def record(ended: Iterable[Attempt], undone: Iterable[Attempt] = ()) -> None:
    """Each must have its task and that task's job loaded, as `finish` leaves it. `undone` are taken out."""
    amounts = roll_up(_spent(ended))
    for key, earlier in roll_up(_spent(undone)).items():
        for name, amount in earlier.items():
            amounts[key][name] -= amount
    increment(Usage, (*KEYS, "job_queue"), amounts)


def _spent(ended: Iterable[Attempt]) -> list[Spent]:
    attempts = [(attempt, attempt.task.job) for attempt in ended]
    owners = {job.owner_id for _, job in attempts if job.owner_id}
    usernames = dict(User.objects.filter(id__in=owners).values_list("id", "username"))
    spent = []
    for attempt, job in attempts:
        has_failed = attempt.counts_as_failure
        is_in_vain = has_failed or (attempt.outcome == Outcome.LOST and not attempt.counts_as)
        if attempt.ended_at and (attempt.started_at or is_in_vain or attempt.counts_as):
            account = attempt.queue, attempt.app, charged_to(job.schedule, usernames.get(job.owner_id or 0)), job.queue
            start, end = (attempt.started_at or attempt.ended_at).timestamp(), attempt.ended_at.timestamp()
            is_wasted = is_in_vain and not job.behaviour.runs_until_stopped  # a replica has served until then
            spent.append(Spent(account, start, end, attempt.cpu_seconds or 0, has_failed, is_wasted))
    return spent
