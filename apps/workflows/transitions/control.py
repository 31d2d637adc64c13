"""The changes to a run that users ask for: cancel and retry."""

from collections import Counter
from collections.abc import Sequence

from apps.jobs.models import Job, RunNotice
from apps.jobs.transitions import control
from apps.jobs.transitions.unit_of_work import unit_of_work
from apps.workflows.models import UNFINISHED, UNSUCCESSFUL, Run, Step
from apps.workflows.transitions.create import new_steps
from apps.workflows.transitions.progress import JOB_FIELDS
from apps.workflows.transitions.run_changes import RunChanges
from controlplane.core.parsing.errors import Conflict
from controlplane.core.parsing.values import same
from controlplane.core.workflows.steps import Node

State = Step.State
_PROGRESS = ("state", "code", "message", "job", "started_at", "ended_at")


def cancel(changes: RunChanges, run: Run, by: str) -> list[int]:
    """Nothing more starts, not even a step that runs on any end. Returns the jobs that have yet to stop."""
    catch_up(changes, run)
    steps = changes.all_steps(run)
    if not any(step.state in UNFINISHED for step in steps):
        if run.state == Run.State.CANCELLED:
            return []
        raise Conflict(f"Run {run.pk} has ended already.", "finished")
    stopping = _stop(changes, run, by)
    if run.counts.get(State.CANCELLED):  # or else its last jobs have just ended by themselves
        changes.end(run, Run.State.CANCELLED, "cancelled", f"Cancelled by {by}.")
    return stopping


def abandon(changes: RunChanges, run: Run) -> None:
    """End a run whose rows raise."""
    _stop(changes, run, "Mulligan")
    changes.end(run, Run.State.FAILED, "internal_error", "Mulligan could not handle this run; see the scheduler's log.")
    RunNotice.objects.filter(run=run.pk).delete()


def _stop(changes: RunChanges, run: Run, by: str) -> list[int]:
    steps = [step for step in changes.all_steps(run) if step.state in UNFINISHED]
    with unit_of_work([step.job for step in steps if step.job], changes.now) as of_jobs:
        for job in of_jobs.jobs.values():
            if not job.is_finished:
                control.cancel(of_jobs, job, by)
    for step in steps:
        if step.job in of_jobs.jobs:
            changes.follow_job(step, of_jobs.jobs[step.job])
        else:
            changes.move(step, State.CANCELLED, "cancelled", "The run was stopped before this step began.")
    changes.copy_ends(run)
    return [job.pk for job in of_jobs.jobs.values() if job.is_stopping]


def catch_up(changes: RunChanges, run: Run) -> None:
    """Take in what the run's jobs have done, as the scheduler is about to."""
    jobs = Job.objects.filter(id__in=RunNotice.objects.filter(run=run.pk).values("job"), is_stopping=False)
    steps = {step.job: step for step in changes.all_steps(run)}
    for job in jobs.only(*JOB_FIELDS):
        if job.pk in steps:
            changes.follow_job(steps[job.pk], job)
    changes.tell_followers()


def retry(changes: RunChanges, run: Run) -> dict[int, Step]:
    """Open what failed or was kept from running. Returns, by id, the jobs that the caller must now retry.

    A step that must first wait for another gets a new job later, since its values may differ by then.
    """
    steps = changes.all_steps(run)
    earlier = {step.job: step for step in steps if step.job and step.state in UNSUCCESSFUL}
    opened = [step for step in steps if step.state in UNSUCCESSFUL or step.job is None]
    for step in opened:
        changes.move(step, State.PENDING, job=None, started_at=None)
    changes.copy_ends(run)
    for step in opened:
        changes.judge(step)
    changes.tell_followers()
    changes.count_retry(run)
    stored = Job.objects.filter(id__in=earlier, is_being_pruned=False).values_list("id", flat=True)
    again = {job: earlier[job] for job in stored if earlier[job].due_at}
    for job, step in again.items():
        changes.move(step, State.RUNNING, job=job, started_at=changes.now)
    return again


def replace_steps(run: Run, nodes: Sequence[Node]) -> None:
    """Give a locked run its workflow's present steps, matched by name. `retry` must follow, with new `RunChanges`."""
    before = {step.name: step for step in run.steps.all()}
    steps = new_steps(run, nodes)
    for step in steps:
        if (old := before.pop(step.name, None)) is None:
            continue
        if old.state in (State.RUNNING, State.SUCCEEDED):  # its job stays as it is
            step.app, step.spec, step.is_array = old.app, old.spec, old.is_array
        if same(step.spec, old.spec):
            step.queue = old.queue
            vars(step).update({field: getattr(old, field) for field in _PROGRESS})
    if running := [step.name for step in before.values() if step.state == State.RUNNING]:
        raise Conflict(
            f"Step {running[0]} is running, and the workflow no longer has it. Wait for it, or cancel the run first.",
            "step_running",
        )
    run.steps.all().delete()
    Step.objects.bulk_create(steps)
    run.counts = dict(Counter(step.state for step in steps))
    run.save(update_fields=["counts", "params"])
