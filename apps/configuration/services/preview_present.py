"""The scheduler's own sweep after an edit, rehearsed in memory."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from django.db.models import QuerySet

from apps.accounts.permissions import Access
from apps.common.read_only import read_only
from apps.configuration.queries import in_scope, visible_in_scope
from apps.configuration.services.preview_retention import RETENTION, jobs_expiring
from apps.jobs.models import UNFINISHED, WAITING, Job, State, Task
from apps.jobs.transitions import completion
from apps.jobs.transitions.finish import REVISED_TOGETHER, revise
from apps.jobs.transitions.unit_of_work import UnitOfWork
from apps.policies.queries import PolicyResolver
from controlplane.core.policy.diff import effects_of
from controlplane.core.policy.keys import RULES, OnEdit

_NAMED = 10


@dataclass(slots=True)
class PresentEffect:
    retimed: int = 0
    moved: int = 0
    tasks_failing: int = 0
    tasks_succeeding: int = 0
    jobs_failing: int = 0
    tasks_ending: int = 0  # the unfinished ones of those jobs
    other_tasks_failing: int = 0  # in jobs that go on
    jobs_deleted: int = 0
    jobs_overriding: int = 0
    # The first few jobs that fail, that go on with a failed task, and whose tasks succeed.
    failing: list[int] = field(default_factory=list)
    weakened: list[int] = field(default_factory=list)
    succeeding: list[int] = field(default_factory=list)
    sampled: bool = False


@read_only()
def rehearse(
    scope: str, access: Access, keys: set[str], resolver: PolicyResolver, now: datetime, most: int
) -> PresentEffect:
    found, changes = PresentEffect(), UnitOfWork(now, resolver, {}, is_dry=True)
    if not keys:
        return found
    tasks_left: dict[int, int] = {}

    def take(jobs: QuerySet[Job]) -> list[Job]:
        rows = list(jobs.order_by("id")[: most + 1])
        found.sampled |= len(rows) > most
        tasks_left.update({job.pk: job.count(*UNFINISHED) for job in rows})
        return [changes.jobs.setdefault(job.pk, job) for job in rows[:most] if not job.is_finished]

    jobs = Job.objects.filter(in_scope(scope), access.rows())  # with queues named, PostgreSQL would walk all ids
    unfinished = take(jobs.filter(state__in=UNFINISHED))
    found.jobs_overriding = sum(_overrides(job, scope, keys, resolver) for job in unfinished)
    if OnEdit.JUDGE_FAILING_JOBS in effects_of(keys):
        completion.review(changes, take(jobs.filter(is_troubled=True)))
    tasks = Task.objects.filter(visible_in_scope(scope, access, "job__"), revisable=True)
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
    if RETENTION in keys:
        found.jobs_deleted = jobs_expiring(scope, jobs, resolver, now)
    failing = sorted(pk for pk, job in changes.jobs.items() if job.state == State.FAILED)
    found.jobs_failing, found.failing = len(failing), failing[:_NAMED]
    found.tasks_ending = sum(tasks_left[pk] for pk in failing)
    _count_tasks(found, changes, waiting)
    return found


def _overrides(job: Job, scope: str, keys: set[str], resolver: PolicyResolver) -> bool:
    later = {f"app:{job.app_id}", f"job:{job.pk}"} - {scope} if not scope.startswith("job:") else set()
    sources = resolver.for_job(job).sources
    return any(sources.get(key) in later for key in keys - {RULES})


def _name(jobs: list[int], job: int) -> None:
    if len(jobs) < _NAMED and job not in jobs:
        jobs.append(job)


def _count_tasks(found: PresentEffect, changes: UnitOfWork, waiting: Iterable[Task]) -> None:
    for before in waiting:
        if (after := changes.latest(before)) is before:
            continue
        found.tasks_failing += after.state == State.FAILED
        if after.state == State.FAILED and after.job.state != State.FAILED:
            found.other_tasks_failing += 1
            _name(found.weakened, after.job_id)
        if after.state == State.SUCCEEDED:
            found.tasks_succeeding += 1
            _name(found.succeeding, after.job_id)
        if after.state in WAITING and not after.job.is_finished:
            found.retimed += after.due_at != before.due_at
            found.moved += any(getattr(after, name) != getattr(before, name) for name in ("queue", "stay_on", "leave"))
