"""Creates attempts for placed tasks, and records that they have started or are ready."""

from collections.abc import Mapping, Sequence

import msgspec

from apps.jobs.models import Attempt, Job, State, Task, Wait
from apps.jobs.sql import bulk, rows
from apps.jobs.transitions import completion, groups, task_creation, waits
from apps.jobs.transitions.unit_of_work import NOT_WAITING, UnitOfWork
from apps.jobs.transitions.withdrawal import withdraw_retries
from apps.workers.models import Worker
from controlplane.core.failures.retry import Budgets, timeout_for
from controlplane.core.parsing.units import format_duration
from controlplane.core.policy.keys import KEYS, OnEdit
from controlplane.core.policy.resolution import Policy
from controlplane.core.scheduling import concurrency, lookahead
from controlplane.core.scheduling.allocator import Allocation
from controlplane.core.scheduling.needs import Needs
from controlplane.core.scheduling.planner import Placement

_LIMITS = {name.partition(".")[2]: name for name, key in KEYS.items() if key.on_edit == OnEdit.NEXT_ATTEMPT}


def assign(changes: UnitOfWork, placements: Sequence[Placement], workers: Mapping[str, Worker]) -> list[Attempt]:
    """An attempt for each placement whose task has not changed since the plan was made.

    A plan names an array's next task again for each one that follows it.
    """
    lanes = {placement.candidate.task: placement.lane for placement in placements}
    due = {task.pk: task for task in changes.tasks_by_id(lanes) if task.lane == lanes[task.pk].key}
    due = {pk: task for pk, task in due.items() if not task.job.is_finished}
    attempts, made, waiting_for_a_slot = [], [], set()
    new_services = {t.job for t in due.values() if t.job.behaviour.is_scalable and not (t.has_own_lane or t.is_driver)}
    for placement in placements:
        if task := due.pop(placement.candidate.task, None):
            if placement.is_ahead and (
                task.lane in waiting_for_a_slot or not may_go_ahead(task.job, changes.policy(task.job))
            ):
                waiting_for_a_slot.add(task.lane)  # and those behind it with it
                continue
            if task.stands_for_unmade and task.job.unmade:
                made.append(task_creation.next_array_task(changes, task))
                due[placement.candidate.task] = made[-1]
            allocations = [Allocation(placement.worker, placement.gpus), *placement.company]
            starting = (
                groups.start_members(changes, task, [workers[allocation.worker] for allocation in allocations])
                if task.in_group
                else [task]
            )
            attempts += [
                _start(changes, t, allocation, workers[allocation.worker], placement.is_ahead)
                for t, allocation in zip(starting, allocations, strict=True)
            ]
            if task.job.behaviour.runs_together:
                groups.note_allocated(changes, task.job)
    task_creation.save_new(made)
    for job in new_services:
        task_creation.give_own_lane(job)
    bulk.write([([workers[name] for name in {a.worker for a in attempts}], ["last_assignment"])], [attempts])
    return attempts


def may_go_ahead(job: Job, policy: Policy) -> bool:
    size = job.message_size or len(msgspec.json.encode(job.params))
    return job.behaviour.suits_lookahead(job, policy) and size <= lookahead.LARGEST_PARAMS


def undo_assignments(changes: UnitOfWork, attempts: Sequence[Attempt]) -> None:
    """Undo assignments that were sent ahead and never started. They leave no record."""
    sent_at = {attempt.task_id: attempt.assigned_at for attempt in attempts}
    Attempt.objects.filter(id__in=[attempt.pk for attempt in attempts]).only("id").delete()
    tasks = changes.tasks_by_id(sent_at)
    # One that a scheduler of 0.1.0 sent is stored as running.
    going_on = {task.pk for task in tasks if task.wait == Wait.SENT or task.state == State.RUNNING}
    if ended := [task.pk for task in tasks if task.pk not in going_on and task.attempt_count > 1]:
        withdraw_retries(Task.objects.filter(id__in=ended), later=1)
    for task in tasks:
        changes.move(task, task.state, attempt_count=task.attempt_count - 1)
        if not task.job.behaviour.has_many_tasks and not (task.attempt_count or task.job.driver):
            task.job.started_at = None
        if task.pk in going_on:
            task.job.sent_ahead -= task.job.behaviour.has_many_tasks and task.wait == Wait.SENT
            task.message, task.revisable, task.hurried = "", bool(task.spent), True
            waits.wait_until(changes, task, sent_at[task.pk], "")
        elif task.wait == Wait.STOPPING:
            waits.begin(changes, task)


def _start(changes: UnitOfWork, task: Task, allocation: Allocation, worker: Worker, is_ahead: bool) -> Attempt:
    job, policy, needs = task.job, changes.policy(task.job), msgspec.convert(task.needs, Needs)
    spent = msgspec.convert(task.spent, Budgets)
    # A driver lasts as long as all the tasks together, so the time that one of them may take does not bind it.
    timeout = None if task.is_driver else timeout_for(spent, policy)
    terms = {field: policy[name] for field, name in _LIMITS.items()} | {"timeout": timeout}
    if worker.offer.get("sandbox"):
        terms["network"] = changes.confinement(task).has_network
    worker.last_assignment += 1
    attempt = rows.new(
        Attempt,
        job=job,
        task=task,
        task_index=task.index,
        number=task.attempt_count + 1,
        queue=task.queue,
        first_queue="" if task.queue == job.queue else job.queue,
        worker=worker.name,
        host=worker.offer["host"],
        incarnation=worker.incarnation,
        assignment=worker.last_assignment,
        cpus=needs.cpus,
        memory=needs.memory,
        gpus=list(allocation.gpus),
        terms=terms,
        app=task.app,
        version=job.version_for(task.is_driver),
        round=job.round,
        retry=(spent.failures + spent.free + spent.by_code or None) if not job.behaviour.runs_until_stopped else None,
        in_place=bool(task.failed_on) and task.failed_on[-1][0] == worker.name,
        generation=job.group_state.generation if job.behaviour.runs_together else None,
        withheld=job.awaits_driver and not task.is_driver,
        is_ahead=is_ahead,
        spent=task.spent,
        assigned_at=changes.now,
    )
    attempt.due_at = task.due_at
    about = {"task_index": task.index, "attempt": attempt.number}
    if job.concurrency_key:
        attempt.terms["exclusive"] = concurrency.is_exclusive(policy)
    if task.stay_on not in ("", worker.name):
        message = f"The local retry runs on {worker.name}, because {task.stay_on} cannot take it."
        changes.note(job, "moved", message, **about)
    elif task.leave == worker.name:
        message = (
            f"The re-put runs on {worker.name} again: no other worker could take it within "
            f"retry.reput_patience ({format_duration(policy['retry.reput_patience'] or 0)})."
        )
        changes.note(job, "returned", message, **about)
    task.attempt_count, task.has_own_lane = attempt.number, job.behaviour.has_many_tasks and not task.is_driver
    if is_ahead:  # a single job's row stays as it is, which also spares a write
        message = f"Attempt {attempt.number} was sent ahead to {worker.name}, and starts when a slot there is free."
        changes.move(task, State.PENDING, **NOT_WAITING | {"wait": Wait.SENT, "message": message})
        job.sent_ahead += job.behaviour.has_many_tasks
    else:
        _run(changes, task, attempt)
        job.started_at = job.started_at or changes.now
    return attempt


def _run(changes: UnitOfWork, task: Task, attempt: Attempt) -> None:
    message = f"Attempt {attempt.number} is running on {attempt.worker}."
    changes.move(task, State.RUNNING, **NOT_WAITING | {"message": message})


def note_start(changes: UnitOfWork, task: Task, attempt: Attempt) -> None:
    """Call it on any word of a live attempt. Its job has then started when the worker says that it did."""
    job, at = task.job, attempt.started_at
    if task.wait == Wait.SENT:
        job.sent_ahead -= job.behaviour.has_many_tasks
        _run(changes, task, attempt)
    if at and (job.started_at in (None, attempt.assigned_at) or at < (job.started_at or at)):
        job.started_at = at


def record_starts(changes: UnitOfWork, attempts: Sequence[Attempt]) -> None:
    """For live attempts whose start, and perhaps readiness, is filled in but not yet written."""
    bulk.update(attempts, ["started_at", "ready_at"])
    news = {a.task_id: a for a in attempts if not changes.jobs[a.job_id].ever_ready or a.is_driver or a.is_ahead}
    for task in changes.tasks_by_id(news):
        note_start(changes, task, attempt := news[task.pk])
        if attempt.ready_at and task.state == State.RUNNING:
            note_ready(changes, task)
            if task.is_driver:  # after a retry by hand, no task may be left
                completion.review(changes, [task.job])


def note_ready(changes: UnitOfWork, task: Task) -> None:
    job = task.job
    if not task.is_driver:
        job.ever_ready = True
    elif job.awaits_driver:
        job.awaits_driver = False
        changes.note(job, "driver_ready", "The driver is ready, so tasks may start.")
        waits.release(changes, job)


def stop_withholding(attempts: Sequence[Attempt]) -> None:
    Attempt.objects.filter(id__in=[attempt.pk for attempt in attempts]).update(withheld=False)


def mark_probes(changes: UnitOfWork, attempts: Sequence[Attempt], of_what: str) -> None:
    Attempt.objects.filter(id__in=[attempt.pk for attempt in attempts]).update(is_probe=True)
    for attempt in attempts[:1]:
        message = f"{attempt.title(attempt.job)} is a probe of {of_what}."
        changes.note(attempt.job, "probe", message, task_index=attempt.task_index, attempt=attempt.number)
