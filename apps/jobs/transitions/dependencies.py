"""Starts or fails a job when the jobs that it depends on have ended."""

from collections.abc import Sequence

from apps.jobs.models import Dependency, Job, State, Task, Wait
from apps.jobs.sql import bulk
from apps.jobs.transitions.unit_of_work import UnitOfWork
from apps.jobs.transitions.waits import begin


def apply_dependencies(changes: UnitOfWork) -> None:
    """Start or fail the locked jobs, as the ends of the jobs that they wait for demand."""
    by_job: dict[int, list[Dependency]] = {}
    for dependency in Dependency.objects.filter(job__in=changes.jobs).order_by("id"):
        by_job.setdefault(dependency.job_id, []).append(dependency)
    # Only those read above: a parent may end at any moment.
    read = [dependency.pk for listed in by_job.values() for dependency in listed if dependency.unheeded]
    Dependency.objects.filter(id__in=read).update(unheeded=False)
    blocked: dict[Job, list[Task]] = {}
    services = [job.pk for job in changes.jobs.values() if job.behaviour.is_scalable]
    waiting = Task.objects.filter(job__in=changes.jobs, wait=Wait.DEPENDENCY).exclude(job__in=services, index__gt=0)
    for task in changes.tasks_by_id(list(waiting.values_list("id", flat=True))):
        if not task.job.is_finished:
            blocked.setdefault(task.job, []).append(task)
    for job, tasks in blocked.items():
        dependencies = by_job.get(job.pk, [])
        if not fail_if_broken(changes, job, dependencies) and all(d.result for d in dependencies):
            changes.note(job, "released", "Every job that it depends on has ended as it required.")
            for task in tasks:
                begin(changes, task)
            if job.behaviour.is_scalable:  # its other replicas follow in batches
                held = job.tasks.filter(wait=Wait.DEPENDENCY, index__gt=0).update(wait=Wait.HELD)
                job.has_deferred_work |= bool(held)


def fail_if_broken(changes: UnitOfWork, job: Job, dependencies: Sequence[Dependency]) -> bool:
    broken = next((dependency for dependency in dependencies if dependency.is_broken), None)
    if broken and not job.is_finished:
        ended = "was cancelled" if broken.result == State.CANCELLED else broken.result
        message = f"It needed the {broken.on} of job {broken.parent_id}, which {ended}."
        changes.end(job, State.FAILED, "dependency_failed", message, parent=broken.parent_id)
    return broken is not None


def keep_waiting(changes: UnitOfWork, jobs: Sequence[Job]) -> None:
    """For jobs that have yet to act on the end of a parent which has been retried since. Parents must be locked."""
    broken = list(Dependency.objects.filter(Dependency.broken(), job__in=jobs))
    for dependency in broken:
        note_result(dependency, changes.jobs[dependency.parent_id])
        dependency.unheeded = bool(dependency.result)
    bulk.update(broken, ["result", "unheeded"])


def note_result(dependency: Dependency, parent: Job) -> None:
    """Bring a dependency up to date with its parent, which must be locked."""
    dependency.result = parent.state if parent.is_over else ""
    dependency.unheeded = dependency.is_broken
    parent.has_dependants = True
