"""Keeps the jobs whose Celery messages have expired from starting, and ends them."""

from datetime import datetime, timedelta

from django.db.models import Exists, OuterRef

from apps.jobs.models import UNFINISHED, Attempt, TaskMessage
from apps.jobs.transitions import expiry
from apps.scheduler.scheduler_pass import SchedulerPass
from controlplane.core.scheduling.lookahead import HANDED_BACK_AFTER
from controlplane.core.scheduling.planner import Placement

_BATCH = 500
_HELD_AHEAD = timedelta(seconds=2 * HANDED_BACK_AFTER)


def end_expired(current: SchedulerPass) -> datetime | None:
    """Returns when the next message expires."""
    if (first := current.pending.next_expiry) is None or first > current.now:
        return first
    live = Attempt.objects.filter(job=OuterRef("job"), ended_at=None)
    expired = TaskMessage.objects.filter(~Exists(live), expires_at__lte=current.now)
    found = list(expired.order_by("expires_at").values_list("job", "job__state")[:_BATCH])
    if ended := [job for job, state in found if state not in UNFINISHED]:
        current.write(lambda: expiry.forget(ended))
    waiting = [job for job, state in found if state in UNFINISHED]
    current.change_jobs(waiting, int, lambda changes, _: expiry.end_expired(changes))
    return current.pending.next_expiry


def without_expiring(current: SchedulerPass, placements: list[Placement]) -> list[Placement]:
    """Leaves out what has expired but is not ended yet, and what could expire while it waits on a worker."""
    soon = current.now + _HELD_AHEAD
    if not placements or (first := current.pending.next_expiry) is None or first > soon:
        return placements
    expiring = TaskMessage.objects.filter(job__in=[each.candidate.job for each in placements], expires_at__lte=soon)
    has_expired = {job: bool(at and at <= current.now) for job, at in expiring.values_list("job", "expires_at")}
    return [p for p in placements if not ((job := p.candidate.job) in has_expired and (p.is_ahead or has_expired[job]))]
