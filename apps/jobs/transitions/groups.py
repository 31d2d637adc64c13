"""A group's generations: all start together, one is replaced, or all stop and start again."""

import random
import secrets
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

import msgspec

from apps.jobs.models import WAITING, Attempt, Job, JobKind, State, Task, Wait
from apps.jobs.queries.stats import deadline_at
from apps.jobs.transitions import waits
from apps.jobs.transitions.task_creation import first_index, group_lane_fields
from apps.jobs.transitions.unit_of_work import NOT_WAITING, UnitOfWork
from apps.workers.models import Worker
from controlplane.core.outcomes import Outcome
from controlplane.wire.messages import GroupStatus, Progress

_PORTS = range(20_000, 30_000)  # below those that systems hand out by themselves


def start_members(changes: UnitOfWork, task: Task, workers: Sequence[Worker]) -> list[Task]:
    """The tasks that start on these workers: a replacement, or a whole new generation."""
    job = task.job
    if task.in_group.get("is_replacement"):
        return [task]
    tasks = [task, *sorted((t for t in changes.tasks(job=job) if t.index != task.index), key=lambda t: t.index)]
    running = Job.objects.filter(state=State.RUNNING, kind=JobKind.GROUP).values_list("group__master_port", flat=True)
    taken = {*running, *((other.group or {}).get("master_port") for other in changes.jobs.values())}
    job.change_group(
        generation=job.group_state.generation + 1,
        rendezvous=f"{job.pk}-{secrets.token_hex(8)}",
        master_addr=workers[task.is_driver].offer["host"],
        master_port=random.choice([port for port in _PORTS if port not in taken] or _PORTS),
        news=GroupStatus(),
        broken_by=None,
    )
    names = list(dict.fromkeys(worker.name for worker in workers))
    where = ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if names[5:] else "")
    generation = job.group_state.generation
    changes.note(job, "generation", f"Generation {generation} has room for all, on {where}.", generation=generation)
    return tasks


def note_allocated(changes: UnitOfWork, job: Job) -> None:
    if not job.count(*WAITING) and job.driver_state not in WAITING:
        job.allocating_since = None
        job.deadline_at = deadline_at(job, changes.policy(job))


def note_gone(changes: UnitOfWork, job: Job, rank: int, progress: Progress, is_broken: bool) -> None:
    news = job.group_state.news
    job.change_group(news=GroupStatus(news.gone | {rank: progress}, news.is_broken or is_broken))
    changes.concerns_workers.add(job.pk)


def replace(changes: UnitOfWork, task: Task, reason: str) -> None:
    host = task.job.group_state.master_addr if task.index == 0 else ""
    task.in_group, task.message = {"is_replacement": True, "host": host}, reason
    waits.wait_until(changes, task, changes.now, "")


def stop_members(changes: UnitOfWork, job: Job, state: str = State.PENDING) -> None:
    """Stop every member. `requeue_when_stopped` goes on once they are gone."""
    job.attempts.filter(ended_at=None, stop="").update(stop=Outcome.STOPPED)
    job.change_group(news=msgspec.structs.replace(job.group_state.news, is_broken=True))
    job.awaits_driver, job.allocating_since = bool(job.driver), None
    changes.concerns_workers.add(job.pk)
    for task in changes.tasks(job=job):
        is_first = task.index == first_index(job)
        task.result, task.result_error = None, ""
        fresh = {"has_own_lane": False, "in_group": group_lane_fields(job) if is_first else {}}
        changes.move(task, state, **NOT_WAITING | fresh | {"wait": Wait.STOPPING if is_first else Wait.HELD})
        task.message = "The earlier members have yet to stop." if is_first else ""


def requeue_when_stopped(changes: UnitOfWork, job: Job, ended: Collection[Attempt] = ()) -> Task | None:
    """Let a disbanded group wait for room, if none of its attempts is left but these, which have just ended.

    After a failure it must wait out a backoff first; its first task is then returned, for that to be decided.
    """
    [first] = changes.tasks(job=job, index=first_index(job))
    live = job.attempts.filter(ended_at=None).exclude(id__in=[attempt.pk for attempt in ended])
    if first.wait != Wait.STOPPING or live.exists():
        return None
    if not job.group_state.broken_by:
        waits.begin(changes, first, list(job.dependencies.all()))
        return None
    return first


def wait_to_restart(changes: UnitOfWork, first: Task, cause: Attempt) -> None:
    assert cause.ended_at
    due_at: datetime = cause.ended_at + timedelta(seconds=cause.decision["delay"])
    if first.hurried and first.due_at:
        due_at = min(due_at, first.due_at)
    if due_at > changes.now:
        first.job.allocating_since = None
    first.message, first.revisable = cause.decision["reason"], True
    waits.wait_until(changes, first, due_at, Wait.RETRY_BACKOFF)


def leave_lost_host(changes: UnitOfWork, job: Job, host: str) -> None:
    """Restart the group: its members reach rank 0 by host name, and that host is gone."""
    if not job.is_finished and job.group_state.master_addr == host and not job.group_state.news.is_broken:
        message = f"No worker on {host} can take rank 0, so all start again. It counts as that one replacement."
        changes.note(job, "regrouped", message)
        stop_members(changes, job)
        requeue_when_stopped(changes, job)
