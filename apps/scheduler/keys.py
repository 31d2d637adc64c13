"""Hands concurrency keys to the jobs that wait for them. It looks only at keys of which there is a notice."""

from functools import partial

from apps.jobs.models import KeyNotice
from apps.jobs.sql import keys
from apps.jobs.transitions.keys import grant, withdraw
from apps.scheduler.scheduler_pass import SchedulerPass
from apps.scheduler.timers import oldest_and_latest
from controlplane.core.scheduling.concurrency import Contender, hand_over

_ASKED_AT_ONCE = 100
_FREED_AT_ONCE = 1000
_WAITERS_AT_ONCE = 200
_HOLDERS_AT_ONCE = 5000


def hand_over_keys(current: SchedulerPass) -> bool:
    """Returns whether there was anything to look at."""
    if not current.pending.key_notices:
        return False
    # Read before the jobs: a change that is committed meanwhile brings a notice of its own.
    noticed = KeyNotice.objects.order_by("id").values_list("id", "claim")
    # Freed keys are read apart, so that they do not wait behind a flood of new ones.
    notices = [*noticed.filter(is_freed__in=[True])[:_FREED_AT_ONCE]]
    notices += oldest_and_latest(noticed.filter(is_freed__in=[False]), _ASKED_AT_ONCE)
    claims = dict.fromkeys(claim for _, claim in notices)
    depth = max(2, _WAITERS_AT_ONCE // max(1, len(claims)))
    waiters = keys.waiters(claims, depth)
    taken = _affordable({claim: waiters[claim] for claim in claims if claim in waiters})
    unfinished = (waiters.keys() - taken.keys()) | _hand_over(current, taken, depth)
    if heeded := [notice for notice, claim in notices if claim not in unfinished]:
        current.has_more_work |= current.write(partial(_forget, heeded)) and current.pending.key_notices
    return True


def _affordable(waiters: dict[str, list[Contender]]) -> dict[str, list[Contender]]:
    """The first of these keys. Each may have as many holders to read as its limit."""
    taken, room = {}, _HOLDERS_AT_ONCE
    for claim, own in waiters.items():
        if (room := room - own[0].limit) >= 0:
            taken[claim] = own
    return taken


def _hand_over(current: SchedulerPass, waiters: dict[str, list[Contender]], depth: int) -> set[str]:
    """Returns the keys that must be looked at again."""
    holders = keys.holders(waiters)
    plans = {claim: hand_over(holders.get(claim, ()), own) for claim, own in waiters.items()}

    leaving = {job: claim for claim, plan in plans.items() for job in plan.withdrawn}
    left = current.change_jobs(list(leaving), int, lambda changes, _: withdraw(changes))
    stuck = {leaving[job] for job in set(leaving).difference(*(batch for batch, _ in left))}

    coming = {job: claim for claim, plan in plans.items() if claim not in stuck for job in plan.granted}
    came = current.change_jobs(list(coming), int, lambda changes, _: grant(changes, coming))
    stuck |= {coming[job] for job in set(coming).difference(*(batch for batch, _ in came))}

    with_more_room = {claim for claim, plan in plans.items() if len(plan.granted) == depth} - stuck
    current.has_more_work |= bool(with_more_room or (came and current.pending.deferred_work))
    return stuck | with_more_room


def _forget(notices: list[int]) -> None:
    KeyNotice.objects.filter(id__in=notices).delete()
