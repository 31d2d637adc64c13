"""From due to running."""

from collections.abc import Mapping, Sequence

import msgspec

from apps.common import bulk
from apps.jobs.models import Attempt, Kind, State, Task
from apps.jobs.transitions import growth, waits
from apps.jobs.transitions.changes import NOT_WAITING, Changes
from apps.workers.models import Worker
from controlplane.core.planner import Placement
from controlplane.core.retry import Budgets, timeout_for
from controlplane.core.units import say_duration

_TERMS = ("init_timeout", "kill_grace", "log_limit", "lost_after")


def assign(changes: Changes, placements: Sequence[Placement], workers: Mapping[str, Worker]) -> list[Attempt]:
    """An attempt for each placement whose task has not changed since the plan was made.

    A plan names an array's next task again for each one that follows it.
    """
    lanes = {placement.candidate.task: placement.lane for placement in placements}
    due = {task.pk: task for task in changes.tasks(id__in=lanes) if task.lane and task.as_lane() == lanes[task.pk]}
    attempts, made = [], []
    for placement in placements:
        if task := due.pop(placement.candidate.task, None):
            if task.stands_for_unmade and task.job.unmade:
                made.append(growth.successor(changes, task))
                due[placement.candidate.task] = made[-1]
            attempts.append(_start(changes, task, placement, workers[placement.worker]))
    growth.save_new(made)
    Attempt.objects.bulk_create(attempts)
    bulk.update({workers[attempt.worker] for attempt in attempts}, ["last_assignment"])
    return attempts


def _start(changes: Changes, task: Task, placement: Placement, worker: Worker) -> Attempt:
    job, policy = task.job, changes.policy(task.job)
    # A driver lasts as long as all the tasks together, so the time that one of them may take does not bind it.
    timeout = None if task.is_driver else timeout_for(msgspec.convert(task.spent, Budgets), policy)
    worker.last_assignment += 1
    attempt = Attempt(
        job=job,
        task=task,
        task_index=task.index,
        number=task.attempt_count + 1,
        queue=task.queue,
        worker=worker.name,
        host=worker.offer["host"],
        incarnation=worker.incarnation,
        assignment=worker.last_assignment,
        cpus=placement.lane.needs.cpus,
        memory=placement.lane.needs.memory,
        gpus=list(placement.gpus),
        terms={"timeout": timeout} | {term: policy[f"attempt.{term}"] for term in _TERMS},
        spent=task.spent,
        assigned_at=changes.now,
    )
    about = {"task_index": task.index, "attempt": attempt.number}
    if task.stay_on not in ("", worker.name):
        message = f"The local retry runs on {worker.name}, because {task.stay_on} cannot take it."
        changes.note(job, "moved", message, **about)
    elif task.leave == worker.name:
        message = (
            f"The re-put runs on {worker.name} again: no other worker could take it within "
            f"retry.reput_patience ({say_duration(policy['retry.reput_patience'] or 0)})."
        )
        changes.note(job, "returned", message, **about)
    running = {"attempt_count": attempt.number, "message": f"Attempt {attempt.number} is running on {worker.name}."}
    task.has_own_lane = job.kind != Kind.SINGLE and not task.is_driver
    changes.move(task, State.RUNNING, **NOT_WAITING | running)
    job.started_at = job.started_at or changes.now
    return attempt


def record_starts(changes: Changes, attempts: Sequence[Attempt]) -> None:
    """For live attempts whose start, and perhaps readiness, is filled in but not yet written."""
    bulk.update(attempts, ["started_at", "ready_at"])
    ready = [
        attempt.task_id for attempt in attempts if attempt.ready_at and not changes.jobs[attempt.job_id].ever_ready
    ]
    for task in changes.tasks(id__in=ready, state=State.RUNNING):
        note_ready(changes, task)


def note_ready(changes: Changes, task: Task) -> None:
    job = task.job
    if not task.is_driver:
        job.ever_ready = True
    elif job.awaits_driver:
        job.awaits_driver = False
        changes.note(job, "driver_ready", "The driver is ready, so tasks may start.")
        waits.release(changes, job)
