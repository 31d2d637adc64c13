"""The jobs whose end Celery has yet to hear of, and what their workers are sent."""

from collections.abc import Collection, Iterable

from django.db.models import OuterRef, QuerySet, Subquery
from msgspec.structs import replace

from apps.jobs.models import Attempt, Job, State, TaskMessage
from apps.jobs.sql.messages import latest_envelopes
from apps.workers.models import Worker
from controlplane.core.outcomes import Outcome
from controlplane.core.scheduling.fleet import PROJECT_LABELS
from controlplane.wire.projects import Settlement

_BROKER = PROJECT_LABELS["celery"]


def unsettled() -> QuerySet[Job]:
    return Job.objects.filter(is_unsettled=True, ended_at__isnull=False, is_stopping=False)


def broker_of(job: Job) -> str:
    return str(job.requires.get("labels", {}).get(_BROKER, ""))


def workers_by_broker() -> dict[str, list[Worker]]:
    """The online workers that run a Celery app."""
    found: dict[str, list[Worker]] = {}
    for worker in Worker.objects.filter(presence=Worker.Presence.ONLINE).order_by("name"):
        if "celery" in worker.runs and (broker := worker.offer.get("labels", {}).get(_BROKER)):
            found.setdefault(broker, []).append(worker)
    return found


def settlements_for(jobs: Collection[Job]) -> list[Settlement]:
    """In the order of the jobs."""
    envelopes = latest_envelopes([job.pk for job in jobs])
    errors = dict(TaskMessage.objects.filter(job__in=jobs).values_list("job", "error"))
    last = {attempt.job_id: attempt for attempt in _last_attempts(jobs)}
    return [_settlement(job, last.get(job.pk), envelopes.get(job.pk, ""), errors.get(job.pk, "")) for job in jobs]


def _last_attempts(jobs: Collection[Job]) -> Iterable[Attempt]:
    own = Attempt.objects.filter(job=OuterRef("id"), round=OuterRef("round")).order_by("-number")
    started = Job.objects.filter(id__in=[job.pk for job in jobs if job.started_at])
    ids = list(started.values_list(Subquery(own.values("id")[:1]), flat=True))
    return Attempt.objects.filter(id__in=filter(None, ids), ended_at__isnull=False).defer(None)


def _settlement(job: Job, attempt: Attempt | None, envelope: str, error: str) -> Settlement:
    found = Settlement(job.pk, job.round, envelope, job.state, job.end_code, job.end_message)
    if attempt is None:
        return found
    found.outcome = Outcome(attempt.outcome)
    if raised := attempt.raised:
        found.exception, found.error = replace(raised, traceback=attempt.traceback), error
        if attempt.is_final and job.end_code in ("cancelled", "revoked", "expired", "deadline"):
            # Celery may have seen part of the failure already, and must not be told something else.
            found.state, found.code, found.message = State.FAILED.value, "retries_exhausted", attempt.story(job)
    return found


def settlement_warnings(job: Job) -> list[str]:
    if not (job.is_unsettled and job.is_over):
        return []
    waiting = "Celery has not been told of this end yet, so its result is not ready"
    if (broker := broker_of(job)) in workers_by_broker():
        return [f"{waiting}. A worker is about to tell it."]
    return [f"{waiting}. That needs a worker of {broker}, and none is online. Start one with `mulligan celery`."]
