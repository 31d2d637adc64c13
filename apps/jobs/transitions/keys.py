"""Gives jobs their concurrency keys, and takes them back from jobs that have not started.

Only the leading scheduler grants a key, so no two grants race. A job asks in `waits.wait_for_key`, and lets go in
the transaction in which it is over.
"""

from collections.abc import Mapping
from typing import Any

from apps.jobs.models import Job, State, Wait
from apps.jobs.queries.stats import deadline_at
from apps.jobs.transitions import waits
from apps.jobs.transitions.unit_of_work import NOT_WAITING, UnitOfWork
from controlplane.core.parsing.errors import quote


def grant(changes: UnitOfWork, claims: Mapping[int, str]) -> None:
    """To those of the locked jobs that still wait for the key that `claims` names."""
    jobs = [job for job in changes.jobs.values() if job.waits_for_key and job.key_claim == claims[job.pk]]
    for job in jobs:
        job.holds_key = True
        changes.note(job, "key_granted", f"It holds the key {quote(job.concurrency_key)}.")
        job.has_deferred_work |= _has_many_waiting(job)
    # Not filtered by the wait, or the database might read every task that waits for any key.
    for task in changes.tasks(job__in=jobs, index__lte=0):
        if task.wait == Wait.KEY:
            waits.begin(changes, task)


def _has_many_waiting(job: Job) -> bool:
    """Whether more than its first task may wait, so that the rest follow in batches."""
    return job.behaviour.is_scalable or (job.behaviour.makes_tasks_lazily and job.started_at is not None)


def withdraw(changes: UnitOfWork) -> None:
    """Let the locked jobs, which have never started, wait for their keys again."""
    for job in changes.jobs.values():
        assert not job.started_at  # only the scheduler starts a job
        if job.holds_key and not job.is_finished:
            job.holds_key = False
            _hold_back(changes, job)
            changes.note(job, "key_withdrawn", "It had not started, so its key went to a job that comes before it.")


def change_key(changes: UnitOfWork, job: Job, concurrency: Mapping[str, Any] | None) -> None:
    """For a job with no live attempt, which may have been retried in the same unit of work."""
    changes.drop_key(job)
    job.concurrency = concurrency
    if job.is_finished:
        return
    if concurrency:
        _hold_back(changes, job)
    else:
        job.has_deferred_work |= _has_many_waiting(job)
    for task in {*changes.moved_tasks(job), *changes.tasks(job=job, index__lte=0)}:
        if task.wait == Wait.KEY:
            waits.begin(changes, task)
    if concurrency and job.tasks.filter(wait=Wait.KEY).exists() and _has_many_waiting(job):
        changes.claim_key(job)


def _hold_back(changes: UnitOfWork, job: Job) -> None:
    """Take its tasks out of their lanes. Those that wait for a time are stopped when that comes."""
    job.allocating_since = job.set_aside_until = None
    job.deadline_at = deadline_at(job, changes.policy(job))
    job.tasks.filter(state=State.PENDING, lane__isnull=False).update(**NOT_WAITING | {"wait": Wait.KEY})
    for task in changes.moved_tasks(job):
        if task.lane:
            waits.wait_for_key(changes, task)
