"""The scheduler's work that is no decision: statistics, causes of failure, pruning and notifications."""

from collections import deque
from datetime import datetime, timedelta
from functools import partial
from uuid import UUID

from apps.failures.transitions import assign_causes
from apps.history import transitions
from apps.jobs.models import Attempt, Job
from apps.jobs.queries.summaries import Ended
from apps.jobs.sql.attempts import without_cause
from apps.jobs.transitions.counts import compact
from apps.jobs.transitions.prune import prune
from apps.monitoring.transitions import Totals
from apps.scheduler import pruning, recounts
from apps.scheduler.conditions import ConditionMonitor
from apps.scheduler.notifications import MessageComposer
from apps.scheduler.scheduler_pass import SchedulerPass
from apps.scheduler.statistics import Statistics
from apps.trends.queries.depth import depth
from apps.trends.transitions import Timings
from apps.usage import transitions as usage
from apps.workflows.queries.runs import unsuccessful
from apps.workflows.transitions.prune import prune as prune_runs
from controlplane.core.policy.resolution import GLOBAL

_BATCH = 200
_REMEMBERED = 200
_PRUNED_TOGETHER = 100
_OFTEN = timedelta(seconds=5)
_SELDOM = timedelta(minutes=1)


class Housekeeper:
    """Statistics are written about twice a second, so a crash may leave that much out of the charts. Waits, run
    times and depths are written every few seconds.
    """

    def __init__(self) -> None:
        self._totals, self._timings = Totals(), Timings()
        self._conditions, self._composer = ConditionMonitor(), MessageComposer()
        self._is_behind = False
        self._ended: list[Ended] = []
        self._failed_tasks: list[int] = []
        self._last_recount = 0
        self._noted: deque[UUID] = deque(maxlen=_REMEMBERED)
        self._last_run_at: dict[timedelta, datetime] = {}

    def note(self, statistics: Statistics) -> None:
        if statistics.id in self._noted:
            return
        self._noted.append(statistics.id)
        self._totals.note(statistics.ended, statistics.set_aside_in)
        for seconds in statistics.pass_seconds:
            self._totals.note_pass(seconds)
        self._timings.note_assigned(statistics.assigned)
        self._timings.note_ended(statistics.ended)
        self._ended += statistics.ended
        self._failed_tasks += statistics.failed_tasks
        self._last_recount = statistics.last_recount

    def run(self, current: SchedulerPass, upkeep: bool) -> None:
        """Without `upkeep`, it only carries on what it could not finish."""
        if upkeep or self._is_behind:
            self._tidy(current)
        self._conditions.check(current, upkeep)
        self._composer.compose(current, upkeep)

    def _tidy(self, current: SchedulerPass) -> None:
        is_due = self._is_due(current, _OFTEN)
        if is_due or self._ended or self._failed_tasks:
            current.write(partial(self._roll_up, is_due))
        if is_due:
            current.write(partial(self._save_timings, current.now))
        is_pruning = (is_due or self._is_behind) and _prune_jobs(current)
        self._is_behind = _assign_causes(current) | is_pruning | recounts.run(current, self._last_recount)
        current.has_more_work |= self._is_behind
        if is_due and (retention := _retention(current)):
            current.write(partial(prune_runs, current.now, retention))
        if self._is_due(current, _SELDOM):
            current.write(partial(pruning.prune, current.now, _retention(current)))

    def _roll_up(self, folds: bool) -> None:
        ended, failed_tasks, self._ended, self._failed_tasks = self._ended, self._failed_tasks, [], []
        transitions.record(ended, failed_tasks)
        usage.record(ended)
        self._totals.save()
        if folds:
            compact()

    def _save_timings(self, now: datetime) -> None:
        self._timings.note_depth(now, *depth())
        self._timings.save(now)

    def _is_due(self, current: SchedulerPass, every: timedelta) -> bool:
        """Not in the first pass, which has enough to do."""
        if abs(current.now - self._last_run_at.setdefault(every, current.now)) < every:
            return False
        self._last_run_at[every] = current.now
        return True


def _retention(current: SchedulerPass) -> float | None:
    seconds: float | None = current.resolver.resolve([GLOBAL])["history.retention"]
    return seconds


def _prune_jobs(current: SchedulerPass) -> bool:
    expired = Job.objects.filter(expires_at__lte=current.now).order_by("expires_at").values_list("id", flat=True)
    return bool(
        current.change_jobs(list(expired[:_PRUNED_TOGETHER]), int, lambda changes, _: prune(changes, unsuccessful))
    )


def _assign_causes(current: SchedulerPass) -> bool:
    if not current.pending.failures_without_cause:
        return False
    attempts = without_cause(_BATCH)
    done = current.writer.commit(attempts, partial(assign_causes, now=current.now), lambda _: None, current.now)
    if skipped := {attempt.pk for attempt in attempts} - {attempt.pk for batch, _ in done for attempt in batch}:
        current.write(partial(Attempt.objects.filter(id__in=skipped).update, needs_cause=False))
    return len(attempts) == _BATCH and any(not attempt.needs_cause for attempt in attempts)
