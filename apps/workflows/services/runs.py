"""What people may do with runs: start, cancel and retry them."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from django.db import IntegrityError, transaction
from django.utils import timezone

from apps.accounts.models import Role
from apps.accounts.permissions import Actor
from apps.audit import services as audit
from apps.common.lookups import find
from apps.common.wake import wake_scheduler
from apps.jobs.models import Dependency
from apps.jobs.services import idempotency
from apps.jobs.services.admission import require_open
from apps.jobs.services.operations import require_queue
from apps.jobs.services.versions import MovePlanner
from apps.jobs.transitions import control as job_control
from apps.jobs.transitions import versions
from apps.jobs.transitions.unit_of_work import unit_of_work
from apps.workflows.models import UNSUCCESSFUL, Run, Workflow
from apps.workflows.queries.runs import visible_workflows
from apps.workflows.serializers import RetryRunInput, StartRunInput
from apps.workflows.transitions import control
from apps.workflows.transitions.create import create
from apps.workflows.transitions.run_changes import changing_runs
from controlplane.core.commands.parameters import read_params
from controlplane.core.parsing.errors import Conflict, FieldErrors, Invalid


def start(actor: Actor, name: str, data: object, key: str | None = None) -> tuple[Run, bool]:
    """Also returns whether the run is new. The same key again gives the same run."""
    actor.require_role(Role.SUBMITTER, "start a workflow")
    digest = "" if key is None else idempotency.digest_for(key, [name, data])
    if key is not None and (earlier := _repeated(actor, key, digest)):
        return earlier, False
    workflow = find(visible_workflows(actor), name=name)
    params = checked_params(workflow, StartRunInput.read(data).get("params", {}))
    run = Run(workflow=workflow.name, params=params, owner=actor.user, key=key or "", digest=digest)
    try:
        with transaction.atomic():
            create(run, workflow.nodes, timezone.now())
            wake_scheduler()
    except IntegrityError:
        if key is not None and (earlier := _repeated(actor, key, digest)):
            return earlier, False
        raise
    return run, True


def checked_params(workflow: Workflow, given: dict[str, Any]) -> dict[str, Any]:
    errors = FieldErrors()
    with errors.at("params"):
        params = read_params(workflow.parameters, given)
    errors.raise_any()
    return params


def _repeated(actor: Actor, key: str, digest: str) -> Run | None:
    earlier = Run.objects.filter(owner=actor.user, key=key, key__gt="").first()
    if earlier and earlier.digest != digest:
        raise idempotency.reused(key, f"run {earlier.pk}")
    return earlier


def role_to_cancel_or_retry(actor: Actor, run: Run) -> Role:
    return Role.SUBMITTER if run.owner_id == actor.user.pk else Role.OPERATOR


@transaction.atomic
def cancel(actor: Actor, run: Run) -> None:
    _require_own_or_operator(actor, run, "cancel")
    with changing_runs([run.pk], timezone.now()) as changes:
        control.cancel(changes, _locked(changes.runs, run), actor.name)
    audit.record(actor, "run.cancel", f"run:{run.pk}")
    wake_scheduler()


@transaction.atomic
def retry(actor: Actor, run: Run, data: object) -> None:
    _require_own_or_operator(actor, run, "retry")
    fields, now = RetryRunInput.read(data), timezone.now()
    with changing_runs([run.pk], now) as changes:
        control.catch_up(changes, run := _locked(changes.runs, run))
    if not run.can_be_retried:
        raise Conflict(f"No step of run {run.pk} has failed or was cancelled, so none can be retried.", "not_retryable")
    unsuccessful = set(filter(None, run.steps.filter(state__in=UNSUCCESSFUL).values_list("job", flat=True)))
    if fields.get("latest") and (workflow := Workflow.objects.filter(name=run.workflow).first()):
        _adopt(actor, run, workflow)
    with changing_runs([run.pk], now) as changes:
        again = control.retry(changes, changes.runs[run.pk])
        _retry_jobs(again, unsuccessful.difference(again), fields.get("latest", False), actor.name, now)
    audit.record(actor, "run.retry", f"run:{run.pk}", fields)
    wake_scheduler()


def _adopt(actor: Actor, run: Run, workflow: Workflow) -> None:
    for app in workflow.apps:
        actor.require(Role.SUBMITTER, f"submit to app {app}", app)
    try:
        kept = {name: value for name, value in run.params.items() if name in workflow.parameters}
        run.params = checked_params(workflow, kept)
    except Invalid as invalid:
        message = f"The parameters of run {run.pk} do not fit workflow {workflow} as it is now. {invalid}"
        raise Conflict(message, "not_retryable") from None
    control.replace_steps(run, workflow.nodes)


def _retry_jobs(ids: Collection[int], replaced: set[int], latest: bool, by: str, now: datetime) -> None:
    parents = Dependency.objects.filter(job__in=ids).values_list("parent", flat=True)
    with unit_of_work([*ids, *replaced, *parents], now) as changes:
        for job in changes.jobs.values():
            if job.pk in replaced:
                job_control.mark_replaced(changes, job, by)
        # Someone may just have retried one of them alone.
        jobs = [job for job in changes.jobs.values() if job.pk in ids and job.is_finished]
        # They pass max_pending, or else a run with more failed steps than that could never be retried.
        for queue in sorted({job.queue for job in jobs}):
            require_queue(queue)
            require_open(queue)
        for job in job_control.retry_singles(changes, jobs, by):
            job_control.retry(changes, job, by)
        if latest:
            versions.move(changes, list(filter(None, map(MovePlanner(jobs).plan, jobs))), by)


def _locked(runs: dict[int, Run], run: Run) -> Run:
    """Retention may just have deleted it."""
    return runs.get(run.pk) or find(Run.objects.none(), id=run.pk)


def _require_own_or_operator(actor: Actor, run: Run, verb: str) -> None:
    role = role_to_cancel_or_retry(actor, run)
    actor.require_role(role, f"{verb} a run" if role == Role.SUBMITTER else f"{verb} another user's run")
