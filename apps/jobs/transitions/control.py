"""What people do to jobs."""

from collections.abc import Mapping
from typing import Any

from django.db.models import Count

from apps.jobs.models import UNFINISHED, WAITING, Attempt, Dependency, Job, State, Task, Wait
from apps.jobs.transitions import waits
from apps.jobs.transitions.changes import NOT_WAITING, Changes
from controlplane.core.faults import Conflict
from controlplane.core.outcomes import Outcome

_FRESH: dict[str, Any] = {"spent": {}, "stay_on": "", "leave": "", "may_return": False, "result": None}


def cancel(changes: Changes, job: Job, by: str) -> None:
    if job.state == State.CANCELLED:
        return
    _require_unfinished(job)
    changes.end(job, State.CANCELLED, "cancelled", f"Cancelled by {by}.", by=by)


def retry(changes: Changes, job: Job, by: str) -> None:
    """Rerun what did not succeed, with fresh budgets. The jobs that it depends on must be locked too."""
    if job.state not in (State.FAILED, State.CANCELLED):
        raise Conflict(f"Job {job.pk} is {job.state}. Only a failed or cancelled job can be retried.", "not_retryable")
    # A dependency that was met stays met; the others are judged again.
    dependencies = [d for d in job.dependencies.order_by("id") if not d.result or d.is_broken]
    for dependency in dependencies:
        waits.note_result(dependency, changes.jobs[dependency.parent_id])
        if dependency.is_broken:
            raise Conflict(
                f"Job {job.pk} needs the {dependency.on} of job {dependency.parent_id}, "
                f"whose state is {dependency.result}. Retry that one first.",
                "dependency_failed",
            )
    Dependency.objects.bulk_update(dependencies, ["result", "unheeded"])

    job.state, job.end_code, job.end_message, job.ended_at = State.PENDING, "", "", None
    changes.note(job, "retried", f"Retried by {by}, with fresh budgets.", by=by)
    stopping = {attempt.task_id: attempt for attempt in job.attempts.filter(ended_at=None)}
    for task in changes.tasks(job=job, state__in=(State.FAILED, State.CANCELLED)):
        changes.move(task, State.PENDING, queue=job.queue, **NOT_WAITING | _FRESH)
        if attempt := stopping.get(task.pk):
            task.wait, task.message = Wait.STOPPING, f"{attempt} has yet to stop."
        else:
            waits.begin(changes, task, dependencies)


def run_now(changes: Changes, job: Job, by: str) -> None:
    """Skip the waits that are only a matter of time."""
    _require_unfinished(job)
    waiting = changes.tasks(job=job, state__in=WAITING)
    if any(task.wait == Wait.DEPENDENCY for task in waiting):
        raise Conflict(f"Job {job.pk} waits for other jobs, which running now does not skip.", "dependency")
    if timed := [task for task in waiting if task.wait and task.due_at]:
        changes.note(job, "run_now", f"{by} skipped the wait.", by=by)
    for task in timed:
        task.hurried = True
        waits.wait_until(changes, task, changes.now, task.wait)


def set_priority(changes: Changes, job: Job, priority: int, by: str) -> None:
    _require_unfinished(job)
    if priority != job.priority:
        changes.note(job, "priority", f"{by} changed the priority from {job.priority} to {priority}.", by=by)
        Job.objects.filter(id=job.pk).update(priority=priority)
        Task.objects.filter(job=job).update(priority=priority)


def set_policy(job_id: int, values: Mapping[str, Any]) -> None:
    """The revision that goes with this tells the scheduler to revise the job's waits."""
    Job.objects.filter(id=job_id).update(policy=values)


def stop_attempts(changes: Changes, attempt_ids: list[int]) -> None:
    """Ask for live attempts to be stopped. Their tasks then rerun at no cost."""
    from_locked_jobs = Attempt.objects.filter(id__in=attempt_ids, job__in=changes.jobs)
    from_locked_jobs.filter(ended_at=None, stop="").update(stop=Outcome.STOPPED)


def abandon(changes: Changes, job: Job, error: str) -> None:
    """End a job whose rows keep raising. Nothing stored in them is relied on."""
    job.attempts.filter(ended_at=None).update(ended_at=changes.now, outcome=Outcome.STOPPED)
    job.dependencies.update(unheeded=False)
    job.tasks.filter(state__in=UNFINISHED).update(state=State.FAILED)
    job.tasks.update(**NOT_WAITING)
    if not job.is_finished:
        job.counts = dict(job.tasks.values_list("state").annotate(Count("id")))
        changes.end(job, State.FAILED, "internal_error", f"Mulligan could not handle this job: {error}")


def _require_unfinished(job: Job) -> None:
    if job.is_finished:
        raise Conflict(f"Job {job.pk} has ended already: its state is {job.state}.", "finished")
