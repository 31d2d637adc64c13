"""What people may do with runs: start, cancel and retry them."""

from collections.abc import Collection
from dataclasses import replace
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
from apps.jobs.services.reach import require_reach
from apps.jobs.services.versions import MovePlanner
from apps.jobs.transitions import control as job_control
from apps.jobs.transitions import versions
from apps.jobs.transitions.unit_of_work import unit_of_work
from apps.workflows.models import UNSUCCESSFUL, Run, Workflow
from apps.workflows.queries.runs import queues_of_run, visible_runs, visible_workflows
from apps.workflows.serializers import RetryRunInput, StartRunInput
from apps.workflows.services.checking import require_for_workflow
from apps.workflows.transitions import control
from apps.workflows.transitions.create import create
from apps.workflows.transitions.run_changes import changing_runs
from controlplane.core.commands.parameters import read_params
from controlplane.core.parsing.errors import Conflict, FieldErrors, Invalid


def start(actor: Actor, name: str, data: object, key: str | None = None) -> tuple[Run, bool]:
    """Also returns whether the run is new. The same key again gives the same run."""
    actor.require_anywhere(Role.SUBMITTER, "start a workflow")
    digest = "" if key is None else idempotency.digest_for(key, [name, data])
    if key is not None and (earlier := _repeated(actor, key, digest)):
        return earlier, False
    workflow = find(visible_workflows(actor), name=name)
    require_for_workflow(actor, Role.SUBMITTER, "start this workflow", workflow)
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
    return earlier and find(visible_runs(actor), id=earlier.pk)


def role_to_cancel_or_retry(actor: Actor, run: Run) -> Role:
    return Role.SUBMITTER if run.owner_id == actor.user.pk else Role.OPERATOR


@transaction.atomic
def cancel(actor: Actor, run: Run) -> None:
    _require_own_or_operator(actor, run, "cancel")
    with changing_runs([run.pk], timezone.now()) as changes:
        before = _state_of(run := _locked(changes.runs, run))
        control.cancel(changes, run, actor.name)
    audit.record(actor, "run.cancel", f"run:{run.pk}", before=before, after=_state_of(run), queue=queues_of_run(run))
    wake_scheduler()


@transaction.atomic
def retry(actor: Actor, run: Run, data: object) -> None:
    _require_own_or_operator(actor, run, "retry")
    if not actor.has(Role.SUBMITTER):
        require_reach(actor, "retry this run", list(run.steps.values_list("spec", flat=True)))
    fields, now = RetryRunInput.read(data), timezone.now()
    with changing_runs([run.pk], now) as changes:
        control.catch_up(changes, run := _locked(changes.runs, run))
    if not run.can_be_retried:
        raise Conflict(f"No step of run {run.pk} has failed or was cancelled, so none can be retried.", "not_retryable")
    before, queues = _state_of(run), queues_of_run(run)
    unsuccessful = set(filter(None, run.steps.filter(state__in=UNSUCCESSFUL).values_list("job", flat=True)))
    if fields.get("latest") and (workflow := _present_workflow(actor, run)):
        _adopt(actor, run, workflow)
    with changing_runs([run.pk], now) as changes:
        again = control.retry(changes, changes.runs[run.pk])
        _retry_jobs(again, unsuccessful.difference(again), fields.get("latest", False), actor, now)
    after, queues = _state_of(changes.runs[run.pk]), queues | queues_of_run(run)
    audit.record(actor, "run.retry", f"run:{run.pk}", fields, before=before, after=after, queue=queues)
    wake_scheduler()


def _state_of(run: Run) -> dict[str, object]:
    return {"state": run.state, "retries": run.retries, "steps": dict(run.counts)}


def _present_workflow(actor: Actor, run: Run) -> Workflow | None:
    """Another team may have taken its name since, and then it counts as deleted."""
    return visible_workflows(replace(actor, apps=())).filter(name=run.workflow).first()


def _adopt(actor: Actor, run: Run, workflow: Workflow) -> None:
    require_for_workflow(actor, Role.SUBMITTER, "start this workflow as it is now", workflow)
    for app in workflow.apps:
        actor.require(Role.MEMBER, f"submit to app {app}", app)
    try:
        kept = {name: value for name, value in run.params.items() if name in workflow.parameters}
        run.params = checked_params(workflow, kept)
    except Invalid as invalid:
        message = f"The parameters of run {run.pk} do not fit workflow {workflow} as it is now. {invalid}"
        raise Conflict(message, "not_retryable") from None
    control.replace_steps(run, workflow.nodes)


def _retry_jobs(ids: Collection[int], replaced: set[int], latest: bool, actor: Actor, now: datetime) -> None:
    by = actor.name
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
            planner = MovePlanner(jobs, actor.access(Role.SUBMITTER))
            versions.move(changes, list(filter(None, map(planner.plan, jobs))), by)


def _locked(runs: dict[int, Run], run: Run) -> Run:
    """Retention may just have deleted it."""
    return runs.get(run.pk) or find(Run.objects.none(), id=run.pk)


def _require_own_or_operator(actor: Actor, run: Run, verb: str) -> None:
    role = role_to_cancel_or_retry(actor, run)
    if not actor.has(role):
        deed = f"{verb} a run" if role == Role.SUBMITTER else f"{verb} another user's run"
        actor.require_on_all(role, deed, queues_of_run(run))
