"""Submits the jobs of due steps. The job and its step are committed together, so no step starts twice."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from apps.jobs.models import Dependency, Job
from apps.jobs.services.admission import Room
from apps.jobs.transitions import completion
from apps.jobs.transitions.create import Draft, create
from apps.jobs.transitions.unit_of_work import unit_of_work
from apps.policies.queries import PolicyResolver
from apps.queues.models import Queue
from apps.workflows.models import Run, Step
from apps.workflows.transitions.run_changes import RunChanges, changing_runs
from controlplane.core.parsing import names
from controlplane.core.parsing.errors import Invalid
from controlplane.core.parsing.values import storable

_LOOK_FOR_ROOM = timedelta(seconds=1)
_ERRORS_TOLD = 3


@dataclass(frozen=True, slots=True)
class Prepared:
    step: Step  # as it was read, with no lock
    job: Draft | Invalid | None  # None if making it has raised


def start_steps(prepared: Sequence[Prepared], now: datetime, resolver: PolicyResolver) -> set[int]:
    """Returns the runs that someone else holds, or whose steps depend on a job that is held. Those steps stay due."""
    runs = {each.step.run_id for each in prepared}
    with changing_runs(runs, now, skip_locked=True) as changes:
        steps = changes.steps({(each.step.run_id, each.step.name) for each in prepared})
        drafts = {}
        for each in prepared:
            step = steps.get((each.step.run_id, each.step.name))
            if step is None or (step.pk, step.due_at) != (each.step.pk, each.step.due_at):
                continue  # a cancel or a retry came meanwhile
            if isinstance(each.job, Draft):
                drafts[step] = each.job
            elif each.job:
                changes.move(step, Step.State.FAILED, "refused", _refusal(each.job))
            else:
                message = "Mulligan could not make its job; see the scheduler's log."
                changes.move(step, Step.State.FAILED, "internal_error", message)
        held_up = _with_locked_parents(drafts)
        _submit(changes, _admitted(changes, {step: drafts[step] for step in drafts if step not in held_up}), resolver)
        return changes.others_hold(runs) | {step.run_id for step in held_up}


def _with_locked_parents(drafts: dict[Step, Draft]) -> set[Step]:
    """Locks the jobs that the others will depend on. It never waits: a bulk submission may hold one for seconds."""
    parents = {
        step: {*(each.parent_id for each in draft.dependencies), *(() if step.after else step.run.after_jobs)}
        for step, draft in drafts.items()
    }
    ids = Job.objects.filter(id__in=set().union(*parents.values())).values_list("id", flat=True)
    held = set(ids) - set(ids.select_for_update(skip_locked=True, no_key=True))
    return {step for step in drafts if parents[step] & held}


def _refusal(invalid: Invalid) -> str:
    more = f" There are {len(invalid.errors) - _ERRORS_TOLD:,} more faults." if invalid.errors[_ERRORS_TOLD:] else ""
    return storable(f"Its job could not be made. {' '.join(map(str, invalid.errors[:_ERRORS_TOLD]))}{more}")


def _admitted(changes: RunChanges, drafts: dict[Step, Draft]) -> dict[Step, Draft]:
    levels = Queue.objects.filter(name__in={name for each in drafts.values() for name in names.lineage(each.job.queue)})
    closed = {queue.name for queue in levels if queue.state == Queue.State.CLOSED}
    room, admitted = Room(levels), {}
    for step, draft in drafts.items():
        queue = draft.job.queue
        if shut := closed.intersection(names.lineage(queue)):
            changes.move(step, Step.State.FAILED, "queue_closed", f"Queue {min(shut)} is closed, and takes no jobs.")
        elif room.of(queue) == 0:
            message = f"It waits for room in queue {queue}, where as many jobs wait as max_pending allows."
            changes.move(step, Step.State.PENDING, "queue_full", message, due_at=changes.now + _LOOK_FOR_ROOM)
        else:
            room.use(queue)
            admitted[step] = _of_run(draft, step)
    return admitted


def _of_run(draft: Draft, step: Step) -> Draft:
    """A copy, since a transaction that fails is tried again in parts."""
    run, job = step.run, copy(draft.job)
    job.owner = run.owner
    job.run, job.schedule, job.scheduled_at = run.pk, run.schedule, run.scheduled_at
    dependencies = [*map(copy, draft.dependencies), *(_on_replaced(run) if run.after_jobs and not step.after else ())]
    origin = f"Submitted to {job.queue} as step {step.name} of {run}."
    return replace(draft, job=job, dependencies=dependencies, tasks=[], origin=origin)


def _on_replaced(run: Run) -> list[Dependency]:
    stopping = Job.objects.filter(id__in=run.after_jobs, is_stopping=True).values_list("id", flat=True)
    return [Dependency(parent_id=job, on=Dependency.On.ANY) for job in stopping]


def _submit(changes: RunChanges, drafts: dict[Step, Draft], resolver: PolicyResolver) -> None:
    if not drafts:
        return
    create(list(drafts.values()), changes.now, resolver)
    for step, draft in drafts.items():
        changes.move(step, Step.State.RUNNING, job=draft.job.pk, started_at=changes.now)
    if empty := [draft.job.pk for draft in drafts.values() if not draft.job.size]:
        with unit_of_work(empty, changes.now, resolver) as of_jobs:
            completion.review(of_jobs, list(of_jobs.jobs.values()))
