"""From due to running."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from apps.common import bulk
from apps.jobs.models import Attempt, State
from apps.jobs.transitions.changes import NOT_WAITING, Changes
from apps.workers.models import Worker
from controlplane.core.planner import Placement
from controlplane.core.units import say_duration

_TERMS = ("timeout", "kill_grace", "log_limit", "lost_after")


def assign(changes: Changes, placements: Sequence[Placement], workers: Mapping[str, Worker]) -> list[Attempt]:
    """An attempt for each placement whose task has not changed since the plan was made."""
    tasks = {task.pk: task for task in changes.tasks(id__in=[p.candidate.task for p in placements])}
    attempts = []
    for placement in placements:
        task = tasks.get(placement.candidate.task)
        if task is None or task.lane is None or task.as_lane() != placement.lane:
            continue
        job, worker, policy = task.job, workers[placement.worker], changes.policy(task.job)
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
            terms={term: policy[f"attempt.{term}"] for term in _TERMS},
            spent=task.spent,
            assigned_at=changes.now,
        )
        attempts.append(attempt)
        if task.stay_on not in ("", worker.name):
            message = f"The local retry runs on {worker.name}, because {task.stay_on} cannot take it."
            changes.note(job, "moved", message, attempt=attempt.number)
        elif task.leave == worker.name:
            message = (
                f"The re-put runs on {worker.name} again: no other worker could take it within "
                f"retry.reput_patience ({say_duration(policy['retry.reput_patience'] or 0)})."
            )
            changes.note(job, "returned", message, attempt=attempt.number)
        running = {"attempt_count": attempt.number, "message": f"Attempt {attempt.number} is running on {worker.name}."}
        changes.move(task, State.RUNNING, **NOT_WAITING | running)
        job.started_at = job.started_at or changes.now
    Attempt.objects.bulk_create(attempts)
    bulk.update({workers[attempt.worker] for attempt in attempts}, ["last_assignment"])
    return attempts


def mark_started(starts: Sequence[tuple[Attempt, datetime]]) -> None:
    """No job is locked: only the scheduler writes these columns, and no state depends on them."""
    for attempt, at in starts:
        attempt.started_at = attempt.ready_at = max(at, attempt.assigned_at)
    bulk.update([attempt for attempt, _ in starts], ["started_at", "ready_at"])
