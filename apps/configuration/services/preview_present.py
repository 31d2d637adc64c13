"""The scheduler's own sweep after an edit, rehearsed in memory."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from django.db.models import QuerySet

from apps.accounts.permissions import Access
from apps.common.read_only import read_only
from apps.configuration.queries import in_scope
from apps.jobs.models import UNFINISHED, WAITING, Job, State, Task
from apps.jobs.transitions import completion
from apps.jobs.transitions.finish import REVISED_TOGETHER, revise
from apps.jobs.transitions.unit_of_work import UnitOfWork
from apps.policies.queries import PolicyResolver
from controlplane.core.policy.diff import effects_of
from controlplane.core.policy.keys import RULES, OnEdit


@dataclass(slots=True)
class PresentEffect:
    retimed: int = 0
    moved: int = 0
    tasks_failing: int = 0
    tasks_succeeding: int = 0
    jobs_failing: int = 0
    jobs_overriding: int = 0
    sampled: bool = False


@read_only()
def rehearse(
    scope: str, access: Access, keys: set[str], resolver: PolicyResolver, now: datetime, most: int
) -> PresentEffect:
    found, changes = PresentEffect(), UnitOfWork(now, resolver, {}, is_dry=True)
    if not keys:
        return found

    def take(jobs: QuerySet[Job]) -> list[Job]:
        rows = list(jobs.order_by("id")[: most + 1])
        found.sampled |= len(rows) > most
        return [changes.jobs.setdefault(job.pk, job) for job in rows[:most] if not job.is_finished]

    jobs = Job.objects.filter(in_scope(scope), access.rows())
    unfinished = take(jobs.filter(state__in=UNFINISHED))
    found.jobs_overriding = sum(_overrides(job, scope, keys, resolver) for job in unfinished)
    if OnEdit.JUDGE_FAILING_JOBS in effects_of(keys):
        completion.review(changes, take(jobs.filter(is_troubled=True)))
    tasks = Task.objects.filter(in_scope(scope, "job__"), access.rows("job__queue", "job__app"), revisable=True)
    waiting = list(tasks.defer("result").order_by("id")[: most + 1])
    found.sampled |= len(waiting) > most
    for first in range(0, min(most, len(waiting)), REVISED_TOGETHER):
        batch = waiting[first : first + REVISED_TOGETHER]
        take(Job.objects.filter(id__in={task.job_id for task in batch} - set(changes.jobs)))
        if revise(changes, [task.pk for task in batch]):
            found.sampled = True
            break
    if OnEdit.JUDGE_ALL_JOBS in effects_of(keys):
        completion.review(changes, unfinished)
    _count(found, changes, waiting)
    return found


def _overrides(job: Job, scope: str, keys: set[str], resolver: PolicyResolver) -> bool:
    later = {f"app:{job.app_id}", f"job:{job.pk}"} - {scope} if not scope.startswith("job:") else set()
    sources = resolver.for_job(job).sources
    return any(sources.get(key) in later for key in keys - {RULES})


def _count(found: PresentEffect, changes: UnitOfWork, waiting: Iterable[Task]) -> None:
    found.jobs_failing = sum(job.state == State.FAILED for job in changes.jobs.values())
    for before in waiting:
        if (after := changes.latest(before)) is before:
            continue
        found.tasks_failing += after.state == State.FAILED
        found.tasks_succeeding += after.state == State.SUCCEEDED
        if after.state in WAITING and not after.job.is_finished:
            found.retimed += after.due_at != before.due_at
            found.moved += any(getattr(after, name) != getattr(before, name) for name in ("queue", "stay_on", "leave"))
