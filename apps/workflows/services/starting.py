"""Submits the jobs of due steps. The job and its step are committed together, so no step starts twice."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from datetime import datetime

from django.db.models import Q

from apps.jobs.models import Dependency, Job
from apps.jobs.services.admission import Room
from apps.jobs.transitions import completion
from apps.jobs.transitions.create import Draft, create
from apps.jobs.transitions.unit_of_work import unit_of_work
from apps.policies.queries import PolicyResolver
from apps.queues.models import Queue
from apps.workflows.models import Step
from apps.workflows.transitions.run_changes import RunChanges, changing_runs
from controlplane.core.parsing import names
from controlplane.core.parsing.errors import Invalid
from controlplane.core.parsing.values import storable

_WOKEN_AT_ONCE = 500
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
                _fail(changes, step, "refused", _refusal(each.job))
            else:
                _fail(changes, step, "internal_error", "Mulligan could not make its job; see the scheduler's log.")
        drafts = _behind_replaced_jobs(drafts)
        held_up = _with_locked_parents(drafts)
        _submit(changes, _admitted(changes, {step: drafts[step] for step in drafts if step not in held_up}), resolver)
        return changes.others_hold(runs) | {step.run_id for step in held_up}


def wake_steps_with_room(now: datetime) -> None:
    """Make as many steps due as their queues have room for, the oldest first. Call it in a transaction."""
    waiting = Step.objects.filter(full_queue__gt="")
    queues = list(waiting.values_list("full_queue", flat=True).distinct())
    room, closed = _room_in(queues)
    found: list[tuple[int, int, str]] = []
    for queue in queues:
        left = None if closed.intersection(names.lineage(queue)) else room.of(queue)
        most = _WOKEN_AT_ONCE if left is None else min(left, _WOKEN_AT_ONCE)
        found += waiting.filter(full_queue=queue).order_by("id").values_list("id", "run", "name")[:most]
    keys = [(run, name) for _, run, name in sorted(found)[:_WOKEN_AT_ONCE]]
    with changing_runs({run for run, _ in keys}, now, skip_locked=True) as changes:
        for step in changes.steps(keys).values():
            if step.full_queue:
                changes.judge(step)


def _fail(changes: RunChanges, step: Step, code: str, message: str) -> None:
    if changes.may_end(step):  # or else it stays due, and fails in a later pass
        changes.move(step, Step.State.FAILED, code, message)


def _behind_replaced_jobs(drafts: dict[Step, Draft]) -> dict[Step, Draft]:
    """A job waits for those that it replaces to stop: its step's earlier one, or all of a schedule's earlier run."""
    runs = {step.run for step in drafts}
    of_retried = Q(run__in=[run.pk for run in runs if run.retries])
    of_replaced = Q(id__in={job for run in runs for job in run.after_jobs})
    stopping = list(Job.objects.filter(of_retried | of_replaced, is_stopping=True).values_list("id", "run", "name"))
    found = {}
    for step, draft in drafts.items():
        earlier = set(() if step.after else step.run.after_jobs)
        awaited = [job for job, run, name in stopping if job in earlier or (run, name) == (step.run_id, step.name)]
        added = [Dependency(parent_id=job, on=Dependency.On.ANY) for job in awaited]
        found[step] = replace(draft, dependencies=[*map(copy, draft.dependencies), *added])
    return found


def _with_locked_parents(drafts: dict[Step, Draft]) -> set[Step]:
    """Locks the jobs that the others will depend on. It never waits: a bulk submission may hold one for seconds."""
    parents = {step: {each.parent_id for each in draft.dependencies} for step, draft in drafts.items()}
    ids = Job.objects.filter(id__in=set().union(*parents.values())).values_list("id", flat=True)
    held = set(ids) - set(ids.select_for_update(skip_locked=True, no_key=True))
    return {step for step in drafts if parents[step] & held}


def _refusal(invalid: Invalid) -> str:
    more = f" There are {len(invalid.errors) - _ERRORS_TOLD:,} more faults." if invalid.errors[_ERRORS_TOLD:] else ""
    return storable(f"Its job could not be made. {' '.join(map(str, invalid.errors[:_ERRORS_TOLD]))}{more}")


def _room_in(queues: Iterable[str]) -> tuple[Room, set[str]]:
    """Also returns which of them, and of their ancestors, are closed."""
    levels = Queue.objects.filter(name__in={name for queue in queues for name in names.lineage(queue)})
    return Room(levels), {queue.name for queue in levels if queue.state == Queue.State.CLOSED}


def _admitted(changes: RunChanges, drafts: dict[Step, Draft]) -> dict[Step, Draft]:
    room, closed = _room_in(draft.job.queue for draft in drafts.values())
    admitted = {}
    for step, draft in drafts.items():
        queue = draft.job.queue
        if shut := closed.intersection(names.lineage(queue)):
            _fail(changes, step, "queue_closed", f"Queue {min(shut)} is closed, and takes no jobs.")
        elif room.of(queue) == 0:
            message = f"It waits for room in queue {queue}, where as many jobs wait as max_pending allows."
            changes.move(step, Step.State.PENDING, "queue_full", message, full_queue=queue)
        else:
            room.use(queue)
            admitted[step] = _of_run(draft, step)
    return admitted


def _of_run(draft: Draft, step: Step) -> Draft:
    """A copy, since a transaction that fails is tried again in parts."""
    run, job = step.run, copy(draft.job)
    job.owner = run.owner
    job.run, job.schedule, job.scheduled_at = run.pk, run.schedule, run.scheduled_at
    origin = f"Submitted to {job.queue} as step {step.name} of {run}."
    return replace(draft, job=job, tasks=[], origin=origin)


def _submit(changes: RunChanges, drafts: dict[Step, Draft], resolver: PolicyResolver) -> None:
    if not drafts:
        return
    create(list(drafts.values()), changes.now, resolver)
    for step, draft in drafts.items():
        changes.move(step, Step.State.RUNNING, job=draft.job.pk, started_at=changes.now)
    if empty := [draft.job.pk for draft in drafts.values() if not draft.job.size]:
        with unit_of_work(empty, changes.now, resolver) as of_jobs:
            completion.review(of_jobs, list(of_jobs.jobs.values()))
