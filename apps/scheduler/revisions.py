"""Applies policy edits to the jobs that already run or wait."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast

from apps.configuration.queries import in_scope
from apps.jobs.models import UNFINISHED, Job, Task
from apps.jobs.sql import rows
from apps.jobs.transitions.finish import REVISED_TOGETHER, revise
from apps.jobs.transitions.prune import reset_expiry
from apps.policies.models import Revision
from apps.policies.queries import PolicyResolver
from apps.scheduler import health
from apps.scheduler.scheduler_pass import SchedulerPass
from controlplane.core.policy.diff import changed_keys, effects_of
from controlplane.core.policy.keys import OnEdit

_LISTED = 10_000
_SORTED_TOGETHER = 250_000  # about 40 MB
_DUE = Cast("due_at", TextField())  # Django's own reader of times is slow


class _Waiting(NamedTuple):
    due_at: float
    task: int
    job: int


@dataclass(slots=True)
class _ScopeSweep:
    """The progress of applying one scope's edits. Each step does one batch, and yields its size."""

    revisions: set[int]
    steps: Iterator[int]


class PolicyWatcher:
    """Detects policy edits, drops the cached policies, and updates the affected jobs.

    Each edited scope gets one batch in a pass, so other work goes on and a small edit does not wait for a large one.
    """

    _current: SchedulerPass

    def __init__(self) -> None:
        self.resolver = PolicyResolver()
        self._sweeps: dict[str, _ScopeSweep] = {}

    def detect_edits(self, current: SchedulerPass) -> None:
        if not current.pending.revisions:
            return
        unapplied: dict[str, set[int]] = {}
        for revision, scope in Revision.objects.filter(applied=False).values_list("id", "policy__scope"):
            unapplied.setdefault(scope, set()).add(revision)
        for scope, revisions in unapplied.items():
            if scope not in self._sweeps or self._sweeps[scope].revisions != revisions:
                self._sweeps[scope] = _ScopeSweep(revisions, self._steps(scope, list(revisions)))
                self.resolver = current.resolver = PolicyResolver()

    def apply_edits(self, current: SchedulerPass) -> None:
        self._current, budget = current, REVISED_TOGETHER
        for scope in list(self._sweeps)[:20]:
            sweep = self._sweeps.pop(scope)
            if (size := next(sweep.steps, None)) is not None:
                self._sweeps[scope] = sweep
                if (budget := budget - size) <= 0:
                    break
        current.has_more_work |= bool(self._sweeps)

    def _steps(self, scope: str, revisions: list[int]) -> Iterator[int]:
        """First the few jobs that a lower limit could end; all of them only if a deadline has changed."""
        jobs = Job.objects.filter(in_scope(scope))
        keys = {
            key
            for revision in Revision.objects.filter(id__in=revisions)
            for key in changed_keys(revision.before, revision.after)
        }
        if OnEdit.JUDGE_FAILING_JOBS in effects_of(keys):
            yield from self._check_health(jobs.filter(is_troubled=True))
        yield from self._revise(Task.objects.filter(in_scope(scope, "job__"), revisable=True))
        if OnEdit.JUDGE_ALL_JOBS in effects_of(keys):
            for state in reversed(UNFINISHED):
                yield from self._check_health(jobs.filter(state=state))
        if OnEdit.RESET_EXPIRY in effects_of(keys):
            yield from self._reschedule(jobs.filter(ended_at__isnull=False))
        self._current.writer.commit(revisions, _mark_applied, lambda _: None, self._current.now)

    def _check_health(self, jobs: QuerySet[Job]) -> Iterator[int]:
        after = 0
        while True:
            health.check_jobs(self._current, batch := health.next_batch(jobs, after))
            if len(batch) < health.BATCH:
                return
            after = batch[-1].pk
            yield len(batch)

    def _reschedule(self, finished: QuerySet[Job]) -> Iterator[int]:
        after = 0
        while ids := list(finished.filter(id__gt=after).order_by("id").values_list("id", flat=True)[: health.BATCH]):
            self._current.change_jobs(ids, int, lambda changes, _: reset_expiry(changes))
            after = min(self._current.locked.intersection(ids), default=ids[-1] + 1) - 1
            yield len(ids)

    def _revise(self, waiting: QuerySet[Task]) -> Iterator[int]:
        """Those that are due soonest first, since their old decision would be the first to take effect."""
        found: list[_Waiting] = []
        for page in _pages(waiting):
            found += page
            is_last = len(page) < _LISTED
            if is_last or len(found) >= _SORTED_TOGETHER:
                yield from self._revise_in_order(deque(sorted(found)))
                found = []
            if not is_last:
                yield REVISED_TOGETHER  # a full page takes about as long as a batch

    def _revise_in_order(self, tasks: deque[_Waiting]) -> Iterator[int]:
        while tasks:
            batch = [tasks.popleft() for _ in range(min(REVISED_TOGETHER, len(tasks)))]
            done = self._current.change_jobs(
                batch, attrgetter("job"), lambda changes, own: revise(changes, [each.task for each in own])
            )
            revised = {each.task for own, left in done for each in own if each.task not in left}
            # The others come again, until their job is unlocked, or the row that raises is mended or its job ended.
            if again := {each.task for each in batch} - revised:
                waiting = set(Task.objects.filter(id__in=again, revisable=True).values_list("id", flat=True))
                tasks.extendleft(each for each in reversed(batch) if each.task in waiting)
            if tasks:
                yield len(batch)


def _pages(waiting: QuerySet[Task]) -> Iterator[list[_Waiting]]:
    """The last page is the one that is not full."""
    after = 0
    while True:
        listed = waiting.filter(id__gt=after).order_by("id").values_list(_DUE, "id", "job")[:_LISTED]
        yield (page := [_Waiting(rows.to_datetime(at).timestamp() if at else 0, task, job) for at, task, job in listed])
        if len(page) < _LISTED:
            return
        after = page[-1].task


def _mark_applied(ids: Sequence[int]) -> None:
    Revision.objects.filter(id__in=ids).update(applied=True)
