"""What people may do to a job that exists. REST and the pages both come through here."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeVar

from django.db import transaction
from django.db.models import Max, QuerySet
from django.utils import timezone

from apps.accounts.models import Role
from apps.accounts.permissions import Actor
from apps.audit import services as audit
from apps.common.wake import wake_scheduler
from apps.jobs.models import WAITING, Job, JobKind
from apps.jobs.queries.counts import jobs_within
from apps.jobs.serializers.inputs import JobChangeInput
from apps.jobs.services.admission import admit
from apps.jobs.services.versions import move_to_latest, require_unfinished
from apps.jobs.transitions import control
from apps.jobs.transitions.unit_of_work import UnitOfWork, unit_of_work
from apps.queues.models import Queue
from controlplane.core.parsing.errors import Conflict, FieldErrors

Result = TypeVar("Result")


def visible_jobs(actor: Actor) -> QuerySet[Job]:
    """A job belongs to the queue that it was submitted to, wherever a re-put takes its tasks."""
    return Job.objects.filter(jobs_within(actor.access()))


def role_to_cancel_or_retry(actor: Actor, job: Job) -> Role:
    return Role.SUBMITTER if job.owner_id == actor.user.pk else Role.OPERATOR


def cancel(actor: Actor, job: Job) -> bool:
    """Whether that changed anything, as for `use_latest` and `run_now`."""
    require_own_or_operator(actor, job, "cancel")
    return _apply(control.cancel, actor, job)


@transaction.atomic
def retry(actor: Actor, job: Job, latest: bool = False) -> None:
    require_own_or_operator(actor, job, "retry")
    if job.is_finished:
        readmit(job.queue)

    def retry(changes: UnitOfWork, locked: Job, by: str) -> None:
        control.retry(changes, locked, by)
        if latest:
            move_to_latest(changes, locked, by, actor.access(Role.SUBMITTER))

    parents = job.dependencies.values_list("parent_id", flat=True)
    _apply(retry, actor, job, *parents, details="with the latest version" * latest)


def use_latest(actor: Actor, job: Job) -> bool:
    require_own_or_operator(actor, job, "change the version of")

    def use_latest(changes: UnitOfWork, locked: Job, by: str) -> bool:
        require_unfinished(locked)
        return move_to_latest(changes, locked, by, actor.access(Role.SUBMITTER))

    return _apply(use_latest, actor, job)


def readmit(queue: str, count: int = 1) -> None:
    require_queue(queue)
    admit([queue] * count)


def require_queue(queue: str) -> None:
    if not Queue.objects.filter(name=queue).exists():
        raise Conflict(f"There is no queue {queue} any more. Make it again, then retry.", "no_queue")


def run_now(actor: Actor, job: Job) -> bool:
    actor.require(Role.OPERATOR, "skip a job's wait", job.app_id, job.queue)
    return _apply(control.run_now, actor, job, state_of=_wait_of)


def change(actor: Actor, job: Job, data: object) -> None:
    actor.require(Role.OPERATOR, "change a job", job.app_id, job.queue)
    errors = FieldErrors()
    fields = JobChangeInput.read(data, errors)
    for kind in (JobKind.ARRAY, JobKind.SERVICE):
        if fields.get(kind) and job.kind != kind:
            errors.add(kind, f"Job {job.pk} is no {kind}: its kind is {job.kind}.")
    errors.raise_any()

    def change(changes: UnitOfWork, locked: Job, by: str) -> None:
        if "priority" in fields:
            control.set_priority(changes, locked, fields["priority"], by)
        if fields.get("array"):
            control.set_max_running(changes, locked, fields["array"]["max_running"], by)
        if fields.get("service"):
            control.rescale(changes, locked, fields["service"]["replicas"], by)

    _apply(change, actor, job, details=fields)


def require_own_or_operator(actor: Actor, job: Job, verb: str) -> None:
    role = role_to_cancel_or_retry(actor, job)
    actor.require(
        role, f"{verb} a job" if role == Role.SUBMITTER else f"{verb} another user's job", job.app_id, job.queue
    )


def _state_of(job: Job, now: datetime) -> dict[str, Any]:
    own = audit.fields_of(job, "state", "priority", "max_running", "version")
    return own | {"replicas" if job.kind == JobKind.SERVICE else "size": job.size, "retries_by_hand": job.round}


def _wait_of(job: Job, now: datetime) -> dict[str, Any]:
    timed = job.tasks.filter(state__in=WAITING, due_at__gt=now)
    return {"state": job.state, **timed.aggregate(waits_until=Max("due_at"))}


@transaction.atomic
def _apply(
    transition: Callable[[UnitOfWork, Job, str], Result],
    actor: Actor,
    job: Job,
    *also_lock: int,
    details: object = None,
    state_of: Callable[[Job, datetime], dict[str, Any]] = _state_of,
) -> Result:
    with unit_of_work([job.pk, *also_lock], timezone.now()) as changes:
        before = state_of(job := changes.jobs[job.pk], changes.now)
        result = transition(changes, job, actor.name)
    action, after = f"job.{transition.__name__.replace('_', '-')}", state_of(job, changes.now)
    audit.record(actor, action, f"job:{job.pk}", details, before=before, after=after, queue=job.queue)
    wake_scheduler()
    return result
