"""The changes that users ask for: cancel, retry, rescale, run now, and edits of a job."""

from collections.abc import Collection, Mapping
from typing import Any

from django.db.models import Q

from apps.catalog.models import Definition
from apps.jobs.models import UNFINISHED, WAITING, Attempt, Dependency, Job, State, Wait
from apps.jobs.models.jobs import REPLACED, UNREADABLE
from apps.jobs.models.tasks import TaskQuerySet
from apps.jobs.queries.stats import with_live_attempts
from apps.jobs.sql import bulk
from apps.jobs.transitions import celery_ends, completion, expiry, groups, task_creation, waits
from apps.jobs.transitions.dependencies import note_result
from apps.jobs.transitions.unit_of_work import NOT_WAITING, UnitOfWork
from apps.jobs.transitions.withdrawal import withdraw_waiting
from controlplane.core.outcomes import Outcome
from controlplane.core.parsing.errors import Conflict
from controlplane.core.scheduling.lanes import DRIVER

_FRESH: dict[str, Any] = {"spent": {}, "stay_on": "", "leave": "", "may_return": False, "result": None}
_FRESH |= {"result_error": ""}
_UNSUCCESSFUL = (State.FAILED, State.CANCELLED)
_WOKEN_AT_ONCE = 500


def cancel(changes: UnitOfWork, job: Job, by: str) -> bool:
    """False if it was cancelled already."""
    if job.state == State.CANCELLED:
        return False
    _require_unfinished(job)
    changes.end(job, State.CANCELLED, "cancelled", f"Cancelled by {by}.", by=by)
    return True


def retry(changes: UnitOfWork, job: Job, by: str) -> None:
    """Rerun what did not succeed, with fresh budgets. The jobs that it depends on must be locked too."""
    if job.is_being_pruned:
        raise Conflict(f"Job {job.pk} is past its history.retention, and is being deleted.", "not_retryable")
    if job.end_code == UNREADABLE:
        raise Conflict(f"The message of job {job.pk} cannot be read, so it cannot run. Send it anew.", "not_retryable")
    if job.end_code == REPLACED:
        raise Conflict(f"Job {job.pk} is no longer a step of its run. Retry run {job.run} instead.", "not_retryable")
    if not job.can_be_retried:
        raise Conflict(
            f"Job {job.pk} is {job.state}. Only what failed or was cancelled can be retried.", "not_retryable"
        )
    # A dependency that was met stays met; the others are judged again.
    dependencies = [d for d in job.dependencies.order_by("id") if not d.result or d.is_broken]
    for dependency in dependencies:
        note_result(dependency, changes.jobs[dependency.parent_id])
        if dependency.is_broken:
            raise Conflict(
                f"Job {job.pk} needs the {dependency.on} of job {dependency.parent_id}, "
                f"whose state is {dependency.result}. Retry that one first.",
                "dependency_failed",
            )
    Dependency.objects.bulk_update(dependencies, ["result", "unheeded"])

    _reopen(changes, [job], by)
    if job.behaviour.runs_together:  # its members need each other, so those that succeeded run again too
        job.change_group(replacements=0, restarts=0, free=0, broken_by=None)
        groups.stop_members(changes, job)
        groups.requeue_when_stopped(changes, job)
    else:
        _rerun_unsuccessful(changes, job, dependencies)
    completion.review(changes, [job])


def mark_replaced(changes: UnitOfWork, job: Job, by: str) -> None:
    """For a step's job that its run goes on without. A later retry of it, as in bulk, would do the step twice."""
    if not job.is_finished:  # someone has just retried it alone
        cancel(changes, job, by)
    if job.end_code != "internal_error":  # that code keeps retention from reading its policy
        message = f"Run {job.run} was retried without this job, which cannot run again."
        job.end_code, job.end_message = REPLACED, f"{job.end_message} {message}"
        changes.note(job, REPLACED, message, by=by)


def retry_singles(changes: UnitOfWork, jobs: list[Job], by: str) -> list[Job]:
    """Retry, with a few queries for all, those jobs that are one task and that nothing hinders. Returns the others.

    A job may depend on one before it in the list.
    """
    stopping = with_live_attempts([job.pk for job in jobs])
    unmet: dict[int, list[Dependency]] = {job.pk: [] for job in jobs}
    for dependency in Dependency.objects.filter(Q(result="") | Dependency.broken(), job__in=jobs):
        unmet[dependency.job_id].append(dependency)
    plain: set[Job] = set()
    for job in jobs:
        is_single = not (job.behaviour.has_many_tasks or job.driver)
        if job.can_be_retried and is_single and job.pk not in stopping and _may_be_met(changes, unmet[job.pk], plain):
            plain.add(job)
    definitions = Definition.objects.in_bulk({job.definition_id for job in plain})
    _reopen(changes, plain, by)
    for dependency in (judged := [dependency for job in plain for dependency in unmet[job.pk]]):
        note_result(dependency, changes.jobs[dependency.parent_id])
    bulk.update(judged, ["result", "unheeded"])
    for task in changes.tasks(job__in=plain):
        task.job.definition = definitions[task.job.definition_id]
        changes.move(task, State.PENDING, **_FRESH, queue=task.job.queue, needs=task.job.needs())
        waits.begin(changes, task, unmet[task.job_id])
    completion.review(changes, list(plain))
    return [job for job in jobs if job not in plain]


def _may_be_met(changes: UnitOfWork, dependencies: list[Dependency], retried: set[Job]) -> bool:
    for dependency in dependencies:
        if (parent := changes.jobs.get(dependency.parent_id)) is None:
            return False
        note_result(dependency, parent)
        if dependency.is_broken and parent not in retried:
            return False
    return True


def _reopen(changes: UnitOfWork, jobs: Collection[Job], by: str) -> None:
    Attempt.objects.filter(Q(counted=True) | Q(is_fatal=True), job__in=jobs).update(counted=False, is_fatal=False)
    expiry.lift(jobs)
    celery_ends.start_again(jobs)
    for job in jobs:
        changes.reopen(job)
        job.init_failures, job.process_failures, job.ever_ready = 0, 0, False
        job.round, job.retried_at = job.round + 1, changes.now
        changes.note(job, "retried", f"Retried by {by}, with fresh budgets.", by=by)


def _rerun_unsuccessful(changes: UnitOfWork, job: Job, dependencies: list[Dependency]) -> None:
    job.awaits_driver = job.driver_state in _UNSUCCESSFUL
    _reset(job, job.tasks.without_driver().filter(index__lt=job.size, state__in=_UNSUCCESSFUL))
    changes.recount(job)
    if job.awaits_driver:
        job.driver_state = State.PENDING
        _reset(job, job.tasks.driver(), of_driver=True)
        for driver in changes.tasks(job=job, index=DRIVER, wait=Wait.HELD):
            waits.begin(changes, driver, dependencies)
    waits.release(changes, job, dependencies)
    job.has_deferred_work |= job.behaviour.is_scalable and job.unmade > 0


def _reset(job: Job, tasks: TaskQuerySet, of_driver: bool = False) -> None:
    """Make tasks pending with fresh budgets, in one UPDATE. They are held until `waits.release`."""
    fresh = NOT_WAITING | _FRESH | {"queue": job.queue, "needs": job.needs(of_driver)}
    stopping = {attempt.task_id: attempt for attempt in job.attempts.filter(ended_at=None, task__in=tasks)}
    tasks.move(State.PENDING, **fresh | {"wait": Wait.HELD, "priority": job.priority})
    for task, attempt in stopping.items():
        job.tasks.filter(id=task).update(wait=Wait.STOPPING, message=f"{attempt.title(job)} has yet to stop.")


def rescale(changes: UnitOfWork, job: Job, replicas: int, by: str) -> None:
    """Change a service's replicas. The highest indexes are stopped first, and their rows stay as history."""
    _require_unfinished(job)
    before, job.size = job.size, replicas
    if replicas == before:
        return
    changes.note(job, "rescaled", f"{by} changed the replicas from {before:,} to {replicas:,}.", by=by)
    withdraw_waiting(job.tasks.filter(index__gte=replicas))
    job.tasks.filter(index__gte=replicas, state__in=UNFINISHED).move(State.CANCELLED, **NOT_WAITING)
    job.attempts.filter(task_index__gte=replicas, ended_at=None, stop="").update(stop=Outcome.STOPPED)
    _reset(job, job.tasks.filter(index__gte=before, index__lt=replicas))
    task_creation.make_replicas(job)
    changes.recount(job)
    waits.release(changes, job, list(job.dependencies.all()))
    completion.review(changes, [job])


def set_max_running(changes: UnitOfWork, job: Job, most: int | None, by: str) -> None:
    _require_unfinished(job)
    if most != job.max_running:
        message = f"{by} changed max_running from {job.max_running or 'no limit'} to {most or 'no limit'}."
        changes.note(job, "max_running", message, by=by)
        job.max_running = most
        job.tasks.filter(state=State.PENDING, parked=True).update(parked=False)


def run_now(changes: UnitOfWork, job: Job, by: str) -> bool:
    """Skip the waits that are only a matter of time. False if it has none."""
    _require_unfinished(job)
    waiting = job.tasks.filter(state__in=WAITING)
    if waiting.filter(wait=Wait.DEPENDENCY).exists():
        raise Conflict(f"Job {job.pk} waits for other jobs, which running now does not skip.", "dependency")
    if job.waits_for_key:
        raise Conflict(f"Job {job.pk} waits for its concurrency key, which running now does not skip.", Wait.KEY.value)
    timed = waiting.exclude(wait="").filter(due_at__isnull=False)
    first = list(timed.values_list("id", flat=True)[:_WOKEN_AT_ONCE])
    if timed.update(hurried=True, wait_from=None, due_at=changes.now, wake_at=changes.now):
        changes.note(job, "run_now", f"{by} skipped the wait.", by=by)
        waits.wake(changes, first)  # the scheduler's timer does the rest
    return bool(first)


def set_priority(changes: UnitOfWork, job: Job, priority: int, by: str) -> None:
    _require_unfinished(job)
    if priority != job.priority:
        changes.note(job, "priority", f"{by} changed the priority from {job.priority} to {priority}.", by=by)
        job.priority = priority
        may_run = job.tasks.all() if job.behaviour.runs_together else job.tasks.exclude(state=State.SUCCEEDED)
        may_run.update(priority=priority, parked=False)
        if job.key_claim:
            changes.claim_key(job)


def set_policy(job_id: int, values: Mapping[str, Any]) -> None:
    """The revision that goes with this tells the scheduler to revise the job's waits."""
    Job.objects.filter(id=job_id).update(policy=values)


def stop_attempts(changes: UnitOfWork, attempt_ids: list[int]) -> None:
    """Ask for live attempts to be stopped. Their tasks then rerun at no cost."""
    from_locked_jobs = Attempt.objects.filter(id__in=attempt_ids, job__in=changes.jobs)
    from_locked_jobs.filter(ended_at=None, stop="").update(stop=Outcome.STOPPED)


def abandon(changes: UnitOfWork, job: Job, error: str) -> None:
    """End a job whose rows keep raising. Nothing stored in them is relied on."""
    job.attempts.filter(ended_at=None).update(ended_at=changes.now, outcome=Outcome.STOPPED)
    job.dependencies.update(unheeded=False)
    withdraw_waiting(job.tasks.all())
    job.tasks.filter(state__in=UNFINISHED).move(State.FAILED, **NOT_WAITING)
    job.is_troubled, job.deadline_at, job.has_deferred_work = False, None, False
    if not job.is_finished:
        changes.recount(job)
        changes.end(job, State.FAILED, "internal_error", f"Mulligan could not handle this job: {error}")
    else:
        changes.continue_end(job)


def _require_unfinished(job: Job) -> None:
    if job.is_finished:
        raise Conflict(f"Job {job.pk} has ended already: its state is {job.state}.", "finished")
