"""Collects the changes to many jobs, and writes them with one statement for each table."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import chain, compress
from operator import itemgetter, ne
from typing import Any, TypeVar, cast

from django.db import transaction
from django.db.models import Count, Model, QuerySet

from apps.common.ends import announce_ends
from apps.jobs.models import (
    UNFINISHED,
    Attempt,
    Dependency,
    Event,
    Job,
    KeyNotice,
    Recount,
    RunNotice,
    State,
    Task,
    Wait,
)
from apps.jobs.models.tasks import TaskQuerySet
from apps.jobs.sql import bulk, locks, rows
from apps.jobs.transitions import notices
from apps.jobs.transitions.counts import Changes, as_rows, counted_as
from apps.jobs.transitions.withdrawal import withdraw_waiting
from apps.policies.queries import PolicyResolver
from apps.webhooks import transitions
from controlplane.core.outcomes import Outcome
from controlplane.core.policy.resolution import Policy
from controlplane.core.scheduling.concurrency import claim_on
from controlplane.core.scheduling.sandboxes import Confinement

Rows = TypeVar("Rows", bound=QuerySet[Any])

ROWS_AT_ONCE = 2000  # for one set-wise statement; the scheduler does the rest, in later passes

_JOB_FIELDS = tuple(field.attname for field in Job._meta.concrete_fields)  # those that have changed are written
_job_values = itemgetter(*_JOB_FIELDS)
_TASK_FIELDS = (
    *("state", "message", "result", "attempt_count", "spent", "failed_on", "queue", "needs", "stay_on", "leave"),
    *("may_return", "has_own_lane", "following", "lane", "parked", "wait", "wait_from", "draw", "due_at"),
    *("wake_at", "revisable", "hurried", "in_group", "result_error"),
)
_MOVABLE = frozenset(_TASK_FIELDS)
_ATTEMPT_FIELDS = (
    *("started_at", "ready_at", "ended_at", "outcome", "exit_code", "signal", "detail", "peak_memory"),
    *("stdout_size", "stderr_size", "spent", "draw", "decision", "counted", "is_fatal", "needs_cause", "progress"),
    *("is_final", "cpu_seconds", "reput_to"),
)
NOT_WAITING: dict[str, Any] = {
    "lane": None,
    "following": 0,
    "wait": "",
    "due_at": None,
    "wake_at": None,
    "revisable": False,
    "hurried": False,
    "message": "",
}


class UnitOfWork:
    """The locked jobs, and all changes to them and their rows until `save`. Get one from `unit_of_work`."""

    def __init__(self, now: datetime, resolver: PolicyResolver, jobs: dict[int, Job], is_dry: bool = False) -> None:
        self.is_dry = is_dry  # for a preview, whose connection is read-only: steps that write at once are skipped
        self.ended_attempts: list[Attempt] = []
        self.failed_tasks: list[int] = []  # that had been retried
        self.decided_before: dict[int, Any] = {}  # by attempt, the stored decision that another replaces
        self.now = now
        self.jobs = jobs
        self.concerns_workers: set[int] = set()  # the jobs whose attempts should be told at once
        self.counts: Changes = Counter()  # the change in the number of jobs
        self.counts.subtract(map(counted_as, jobs.values()))
        self._resolver = resolver
        self._before = {job.pk: _job_values(vars(job)) for job in jobs.values()}
        self._new_rows: list[Sequence[Model]] = []
        self._tasks: dict[int, Task] = {}
        self._attempts: dict[int, Attempt] = {}
        self._events: list[Event] = []
        self._cut_short: list[Job] = []
        self._over: list[Job] = []  # those whose dependants are to hear of their end
        self._run_notices: list[RunNotice] = []
        self._key_notices: dict[str, bool] = {}  # by claim: whether a holder has let go
        self._notices: list[Iterable[transitions.Notice]] = []

    def policy(self, job: Job) -> Policy:
        return self._resolver.for_job(job)

    def confinement(self, task: Task) -> Confinement:
        return self._resolver.sandbox_rules.of(task.app, task.queue, task.job.queue)

    def expiry(self, job: Job) -> datetime | None:
        # Its own policy may be why it has ended as an internal error.
        policy = (
            self._resolver.inherited(job.queue, job.app_id) if job.end_code == "internal_error" else self.policy(job)
        )
        retention = policy["history.retention"]
        return job.ended_at + timedelta(seconds=retention) if job.ended_at and retention else None

    def tasks(self, most: int | None = None, **conditions: Any) -> list[Task]:
        """Tasks of the locked jobs, as they are now that nobody else can change them."""
        return self._adopt(Task.objects.filter(**conditions).order_by("id")[:most])

    def tasks_by_id(self, ids: Collection[int]) -> list[Task]:
        return self._adopt(rows.by_id(Task, ids))

    def _adopt(self, stored: Iterable[Task]) -> list[Task]:
        tasks = [self.latest(row) for row in stored if row.job_id in self.jobs]
        for task in tasks:
            task.job = self.jobs[task.job_id]
        return tasks

    def latest(self, task: Task) -> Task:
        """The copy of this task that will be saved, if it has been moved, or else the task itself."""
        return self._tasks.get(task.pk, task)

    def moved_tasks(self, job: Job) -> list[Task]:
        """Those that will be saved, which would undo an UPDATE of their rows."""
        return [task for task in self._tasks.values() if task.job_id == job.pk]

    def move(self, task: Task, state: str, **fields: Any) -> None:
        """Change a task's state, and its job's counts with it."""
        if not _MOVABLE.issuperset(fields):
            raise TypeError(f"A move does not store Task.{min(fields.keys() - _MOVABLE)}.")
        job, before = task.job, task.state
        task.move(state)
        if task.is_driver:
            job.driver_state = state
        elif state != before:
            job.counts = counts = {**job.counts, state: job.counts.get(state, 0) + 1}
            counts[before] -= 1
            if not counts[before]:
                del counts[before]
        if state == State.FAILED and task.attempt_count > 1:
            self.failed_tasks.append(task.pk)
        vars(task).update(fields)
        if task.id:
            self._tasks[task.id] = task

    def recount(self, job: Job) -> None:
        """Count a job's tasks by state again. Call it after an UPDATE of many, and before any is moved."""
        current = job.tasks.without_driver().filter(index__lt=job.size)
        job.counts = dict(current.values_list("state").annotate(Count("id")))
        if job.unmade:
            job.counts[State.PENDING] = job.count(State.PENDING) + job.unmade

    def record(self, attempt: Attempt) -> None:
        """Write the attempt's end and decision on saving; see `_ATTEMPT_FIELDS`."""
        self._attempts[attempt.pk] = attempt

    def add(self, *new_rows: Sequence[Model]) -> None:
        """Insert these lists of rows, each of one model, on saving. They have no ids until then."""
        self._new_rows += new_rows

    def note(self, job: Job, kind: str, message: str, **data: Any) -> None:
        """Add an entry to the job's history."""
        self._events.append(rows.new(Event, job_id=job.pk, at=self.now, kind=kind, message=message, data=data))

    def end(self, job: Job, state: str, code: str, message: str, at: datetime | None = None, **data: Any) -> None:
        """End a job, by default now. Its unfinished tasks are cancelled, and its live attempts are told to stop."""
        has_live_driver = job.driver_state in UNFINISHED
        if has_live_driver:
            job.driver_state = State.CANCELLED
        if unfinished := job.count(*UNFINISHED):
            job.counts = {name: count for name, count in job.counts.items() if name not in UNFINISHED}
            job.counts[State.CANCELLED] = job.count(State.CANCELLED) + unfinished
        job.move(state)
        job.end_code, job.end_message, job.ended_at = code, message, at or self.now
        job.sent_ahead = 0
        job.is_troubled, job.is_capped, job.deadline_at, job.allocating_since = False, False, None, None
        job.expires_at = self.expiry(job)
        self.note(job, state, message, code=code, **data)
        self._events[-1].at = job.ended_at
        if has_live_driver or unfinished:
            self._cut_short.append(job)
        # A service may still be stopping the replicas that a rescale took away.
        job.is_stopping = bool(has_live_driver or unfinished or job.behaviour.is_scalable)
        if not job.is_stopping:
            self._announce_end(job)

    def reopen(self, job: Job) -> None:
        """Make a finished job pending, for a retry by hand. If it was stopping, its dependants go on waiting."""
        if job.has_deferred_work:
            withdraw_waiting(_unfinished_tasks([job]))
            _unfinished_tasks([job]).move(State.CANCELLED, **NOT_WAITING)
            if job.is_over:
                _awaiting([job]).update(result=job.state, unheeded=True)
        if job.is_stopping:
            self._notices.append(list(notices.for_ended_jobs([job])))
        job.move(State.PENDING)
        job.end_code, job.end_message, job.ended_at, job.expires_at = "", "", None, None
        job.is_stopping = job.has_deferred_work = False
        self._tell_run(job)

    def claim_key(self, job: Job) -> None:
        """Put a job in line for its key, or have its place there looked at again."""
        assert job.concurrency_key
        job.key_claim = claim_on(job.concurrency_key, job.queue)
        self._key_notices.setdefault(job.key_claim, False)

    def drop_key(self, job: Job) -> None:
        """Let go of its key, or leave the line for it."""
        if job.key_claim:
            self._key_notices[job.key_claim] = job.holds_key or self._key_notices.get(job.key_claim, False)
            job.key_claim, job.holds_key = None, False

    def continue_end(self, job: Job) -> None:
        """On saving, cancel the next batch of an ended job's tasks, and tell the next of its dependants."""
        self._cut_short.append(job)
        self._over += [job] * job.is_over

    def save(self) -> None:
        for job in self.jobs.values():
            if not job.is_finished:
                job.move(state_of(job))
        self._note_stopped()
        changed = {job: fields for job in self.jobs.values() if (fields := self._changed_fields(job))}
        self.counts.update(map(counted_as, self.jobs.values()))
        updates: list[bulk.Update] = [(changed, sorted(set().union(*changed.values())))]
        updates += [(self._tasks.values(), _TASK_FIELDS), (self._attempts.values(), _ATTEMPT_FIELDS)]
        of_keys = [rows.new(KeyNotice, claim=claim, is_freed=freed) for claim, freed in self._key_notices.items()]
        recounts = [
            rows.new(Recount, attempt=pk, before=before, after=after)
            for pk, before in self.decided_before.items()
            if before and before["action"] != (after := self._attempts[pk].decision)["action"]
        ]
        new_rows = [*self._new_rows, self._events, self._run_notices, of_keys, recounts, as_rows(self.counts)]
        bulk.write(updates, new_rows)
        if self._notices:
            transitions.post(chain(*self._notices), self.now)
        if self._cut_short:
            self.concerns_workers.update(job.pk for job in self._cut_short)
            self._cancel_leftovers()
        if self._over:
            announce_ends([job.pk for job in self._over])
        for state in {job.state for job in self._over if job.has_dependants}:
            parents = [job for job in self._over if job.state == state and job.has_dependants]
            if first_batch(_awaiting(parents)).update(result=state, unheeded=True) == ROWS_AT_ONCE:
                _defer(parents)

    def _note_stopped(self) -> None:
        if stopping := [job for job in self.jobs.values() if job.is_stopping]:
            ended = {attempt.pk for attempt in self._attempts.values() if attempt.ended_at}
            stored = Attempt.objects.filter(job__in=stopping, ended_at=None).values_list("id", "job")
            still_running = {job for attempt, job in stored if attempt not in ended}
            for job in stopping:
                if job.pk not in still_running:
                    job.is_stopping = False
                    self._announce_end(job)

    def _announce_end(self, job: Job) -> None:
        self.drop_key(job)
        self._over.append(job)
        self._notices.append(notices.for_ended_jobs([job]))
        self._tell_run(job)

    def _tell_run(self, job: Job) -> None:
        if job.run:
            self._run_notices.append(rows.new(RunNotice, run=job.run, job=job.pk))

    def _changed_fields(self, job: Job) -> list[str]:
        return list(compress(_JOB_FIELDS, map(ne, _job_values(vars(job)), self._before[job.id])))

    def _cancel_leftovers(self) -> None:
        tasks = _unfinished_tasks(self._cut_short)
        batch = first_batch(tasks)
        if any(job.started_at for job in self._cut_short):
            withdraw_waiting(batch)
        if batch.move(State.CANCELLED, **NOT_WAITING) == ROWS_AT_ONCE:
            # A report may come for any of these, and must find its task cancelled.
            tasks.filter(state=State.RUNNING).move(State.CANCELLED, **NOT_WAITING)
            tasks.filter(wait__in=(Wait.STOPPING, Wait.SENT)).move(State.CANCELLED, **NOT_WAITING)
            _defer(self._cut_short)
        live = Attempt.objects.filter(job__in=self._cut_short, ended_at=None)
        live.filter(stop="").update(stop=Outcome.STOPPED)
        live.filter(job__state=State.CANCELLED).update(stop=Outcome.CANCELLED)


def first_batch(wanted: Rows) -> Rows:
    """Up to `ROWS_AT_ONCE` of them, in a form that can be updated."""
    # Read apart: PostgreSQL may run a subquery again for each row of a table that has grown since it was analysed.
    ids = list(wanted.values_list("id", flat=True)[:ROWS_AT_ONCE])
    return cast(Rows, wanted.model.objects.filter(id__in=ids))


def _defer(jobs: Collection[Job]) -> None:
    Job.objects.filter(id__in=[job.pk for job in jobs]).update(has_deferred_work=True)


def _unfinished_tasks(jobs: Collection[Job]) -> TaskQuerySet:
    return Task.objects.filter(job__in=jobs, state__in=UNFINISHED)


def _awaiting(parents: Collection[Job]) -> QuerySet[Dependency]:
    return Dependency.objects.filter(parent__in=parents, result="")


def state_of(job: Job) -> str:
    """The state of an unfinished job."""
    if job.awaits_driver or job.driver_state == State.RUNNING:
        return job.driver_state
    if job.sent_ahead:  # an array of short tasks, which end before their start is reported
        return State.RUNNING
    return next((state for state in (State.RUNNING, State.PENDING) if job.count(state)), State.BACKOFF)


@contextmanager
def unit_of_work(
    job_ids: Iterable[int], now: datetime, resolver: PolicyResolver | None = None, skip_locked: bool = False
) -> Iterator[UnitOfWork]:
    """Lock these jobs in a transaction, and save the changes to them at the end of the block.

    With `skip_locked`, the jobs that another transaction holds are left out, and not waited for.
    """
    with transaction.atomic(savepoint=False):
        locked = locks.lock_jobs(set(job_ids), skip_locked)
        changes = UnitOfWork(now, resolver or PolicyResolver(), {job.pk: job for job in locked})
        yield changes
        changes.save()
