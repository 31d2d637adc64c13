"""Ends the jobs whose Celery messages have expired or been revoked."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime

from apps.jobs.models import WAITING, Job, JobEnd, Revocation, State, TaskMessage
from apps.jobs.queries.stats import with_live_attempts
from apps.jobs.transitions.unit_of_work import UnitOfWork

LATEST = datetime(9000, 1, 1, tzinfo=UTC).timestamp()


def moment(unix_time: float | None) -> datetime | None:
    if unix_time is None or not unix_time < LATEST:
        return None
    return datetime.fromtimestamp(max(0, unix_time), UTC)


def ending(expires_at: datetime, is_revoked: bool, has_run: bool = False) -> JobEnd:
    effect = "so no retry follows" if has_run else "before it had started"
    if is_revoked:
        return JobEnd(State.CANCELLED, "revoked", f"It was revoked through Celery, {effect}.")
    return JobEnd(State.CANCELLED, "expired", f"Its message expired at {expires_at:%Y-%m-%d %H:%M:%S} UTC, {effect}.")


def end_expired(changes: UnitOfWork) -> None:
    """End those of the locked jobs that wait, and may no longer start."""
    waiting = {job.pk for job in changes.jobs.values() if job.state in WAITING} - with_live_attempts(changes.jobs)
    expired = TaskMessage.objects.filter(job__in=waiting, expires_at__lte=changes.now)
    for job_id, expires_at, is_revoked in expired.values_list("job", "expires_at", "is_revoked"):
        assert expires_at
        job = changes.jobs[job_id]
        changes.end(job, *ending(expires_at, is_revoked, has_run=job.started_at is not None))
    expired.update(expires_at=None)


def renew(job: Job, unix_time: float | None) -> None:
    """For a retry with an expiry of its own. It does not undo a revoke."""
    TaskMessage.objects.filter(job=job, is_revoked=False).update(expires_at=moment(unix_time))


def forget(job_ids: Sequence[int]) -> None:
    """For jobs that have ended by themselves. Their expiry would otherwise be looked at in every pass."""
    TaskMessage.objects.filter(job__in=job_ids).update(expires_at=None)


def revoke(changes: UnitOfWork, terminate: bool) -> None:
    """Revoke the locked jobs. Without `terminate` that is an expiry now, so an attempt that runs goes on."""
    unfinished = [job for job in changes.jobs.values() if not job.is_finished]
    fresh = TaskMessage.objects.filter(job__in=unfinished, is_revoked=False)
    unaware = set(fresh.values_list("job", flat=True))
    fresh.update(is_revoked=True, expires_at=changes.now)
    may_run = with_live_attempts(changes.jobs)
    for job in unfinished:
        if job.pk in may_run and terminate:
            changes.end(job, State.CANCELLED, "revoked", "It was revoked through Celery, with terminate.")
        elif job.state == State.RUNNING and job.pk in unaware:
            changes.note(
                job, "revoked", "It was revoked through Celery. An attempt that runs goes on; no other starts."
            )
    end_expired(changes)


def lift(jobs: Collection[Job]) -> None:
    """A retry by hand is bound by no earlier expiry or revoke."""
    if from_messages := [job for job in jobs if job.message_size]:
        messages = TaskMessage.objects.filter(job__in=from_messages)
        Revocation.objects.filter(celery_id__in=messages.filter(is_revoked=True).values("celery_id")).delete()
        messages.update(expires_at=None, is_revoked=False)
