"""Marks workers as lost when their heartbeats stop, and ends the attempts that they will never report."""

import logging
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Q

from apps.jobs.models import Attempt
from apps.jobs.sql.rows import copy
from apps.jobs.transitions.ends import AttemptEnd
from apps.jobs.transitions.finish import finish
from apps.jobs.transitions.unit_of_work import UnitOfWork
from apps.scheduler.scheduler_pass import SchedulerPass
from apps.webhooks import transitions
from apps.workers.models import Worker
from controlplane.core.outcomes import Outcome
from controlplane.core.parsing.units import format_duration

logger = logging.getLogger(__name__)

_BATCH = 500


def end_unreported(current: SchedulerPass, attempts: Sequence[Attempt], outcome: Outcome, detail: str) -> None:
    def write(changes: UnitOfWork, batch: Sequence[Attempt]) -> None:
        ends = [
            AttemptEnd(copy(attempt)) for attempt in batch
        ]  # if this batch raises, its halves start from what is stored
        for end in ends:
            end.attempt.end(current.now, outcome)
            end.attempt.detail = detail
            if end.attempt.is_ahead and not end.attempt.started_at:
                end.attempt.outcome = Outcome.STOPPED
                end.attempt.detail = f"{detail} It had been sent ahead, and is not known to have started."
        finish(changes, ends)

    current.change_jobs(attempts, lambda attempt: attempt.job_id, write)


def mark_silent_workers_lost(current: SchedulerPass, listening_since: datetime) -> None:
    """Silence counts only from `listening_since`: before that, the scheduler itself could not hear."""
    cutoff = current.now - timedelta(seconds=settings.WORKER_TIMEOUT)
    if listening_since > cutoff or not current.pending.silent_workers:
        return
    online = Worker.objects.filter(presence=Worker.Presence.ONLINE)
    silent = list(online.filter(Q(seen_at__lte=cutoff) | Q(deaf_since__lte=cutoff))[:_BATCH])

    def write(batch: Sequence[Worker]) -> None:
        online.filter(id__in=[worker.pk for worker in batch]).update(presence=Worker.Presence.LOST, hold=None)
        lost = ({"worker": worker.name, "host": worker.offer["host"]} for worker in batch)
        transitions.post((transitions.Notice("worker.lost", data) for data in lost), current.now)

    current.writer.commit(silent, write, lambda _: None, current.now)
    for worker in silent:
        logger.warning("Worker %s is lost: nothing has been heard from it for too long.", worker.name)
        current.publisher.retire(worker.name, worker.incarnation)


def end_orphans(current: SchedulerPass, listening_since: datetime) -> None:
    """End the live attempts whose incarnation is lost, replaced or gone."""
    if not current.pending.orphans:
        return
    present = Worker.objects.filter(presence=Worker.Presence.ONLINE).values("incarnation")
    orphans: dict[tuple[str, str], list[Attempt]] = {}
    for attempt in Attempt.objects.filter(ended_at=None).exclude(incarnation__in=present):
        if attempt.job_id in current.locked:
            continue  # its report may be waiting for the lock
        orphans.setdefault((attempt.worker, attempt.incarnation), []).append(attempt)
    workers = Worker.objects.in_bulk({name for name, _ in orphans}, field_name="name")
    for (name, incarnation), attempts in orphans.items():
        worker = workers.get(name)
        if worker is None:
            end_unreported(current, attempts, Outcome.LOST, "The worker was gone, and has been removed.")
        elif worker.incarnation != incarnation:
            end_unreported(current, attempts, Outcome.LOST, "The worker restarted.")
        elif worker.presence == Worker.Presence.OFFLINE:
            end_unreported(current, attempts, Outcome.STOPPED, "The worker shut down before it could start.")
        else:
            silence = (current.now - max(worker.out_of_touch_since, listening_since)).total_seconds()
            overdue = [a for a in attempts if a.stop or silence >= max(settings.WORKER_TIMEOUT, a.terms["lost_after"])]
            end_unreported(current, overdue, Outcome.LOST, f"The worker was silent for {format_duration(silence)}.")
