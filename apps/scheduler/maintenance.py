"""Background work that no attempt waits for."""

from datetime import datetime, timedelta
from functools import partial

from apps.failures.transitions import assign_causes
from apps.history import transitions
from apps.jobs.models import Attempt, BulkAction, Job
from apps.jobs.services import bulk_actions
from apps.jobs.sql.attempts import without_cause
from apps.jobs.transitions.counts import compact
from apps.jobs.transitions.prune import prune
from apps.monitoring.transitions import Totals
from apps.scheduler import pruning, recounts
from apps.scheduler.scheduler_pass import SchedulerPass
from apps.trends.queries.depth import depth
from apps.trends.transitions import Timings
from apps.usage import transitions as usage
from apps.workflows.queries.runs import unsuccessful
from apps.workflows.transitions.prune import prune as prune_runs
from controlplane.core.policy.resolution import GLOBAL

_BATCH = 200
_PRUNED_TOGETHER = 100
_OFTEN = timedelta(seconds=5)
_SELDOM = timedelta(minutes=1)


class Maintenance:
    """At the end of a pass, writes statistics, gives failures causes, advances bulk actions and prunes old rows.

    Statistics are written about twice a second, so a crash may leave that much out of the charts. Waits,
    run times and depths are written every few seconds.
    """

    def __init__(self) -> None:
        self.totals, self._timings = Totals(), Timings()
        self._is_behind = self._is_put_off = False
        self._ended: list[Attempt] = []
        self._failed_tasks: list[int] = []
        self._last_run_at: dict[timedelta, datetime] = {}

    def run(self, current: SchedulerPass, upkeep: bool, may_wait: bool) -> None:
        """With `may_wait`, work has just started and may end at once, so the statistics wait for one pass."""
        self.totals.note(current.ended, current.set_aside_in)
        self._timings.note_ended(current.ended)
        self._timings.note_assigned(current.assigned)
        self._ended += current.ended
        self._failed_tasks += current.failed_tasks
        if not (upkeep or self._is_behind or self._is_put_off):
            return
        is_due, has_news = self._is_due(current, _OFTEN), bool(self._ended or self._failed_tasks)
        self._is_put_off = has_news and may_wait and not (is_due or self._is_put_off or current.ended)
        if is_due or (has_news and not self._is_put_off):
            current.write(partial(self._roll_up, is_due))
        if is_due:
            current.write(partial(self._save_timings, current.now))
        is_pruning = (is_due or self._is_behind) and _prune_jobs(current)
        is_recounting = not self._is_put_off and recounts.run(current)  # only what has been counted can be corrected
        self._is_behind = _assign_causes(current) | _advance_actions(current) | is_pruning | is_recounting
        current.has_more_work |= self._is_behind
        if is_due and (retention := _retention(current)):
            current.write(partial(prune_runs, current.now, retention))
        if self._is_due(current, _SELDOM):
            current.write(partial(pruning.prune, current.now, _retention(current)))

    def _roll_up(self, folds: bool) -> None:
        ended, failed_tasks, self._ended, self._failed_tasks = self._ended, self._failed_tasks, [], []
        transitions.record(ended, failed_tasks)
        usage.record(ended)
        self.totals.save()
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


def _advance_actions(current: SchedulerPass) -> bool:
    if not current.pending.bulk_actions:
        return False
    unfinished = list(BulkAction.objects.filter(finished_at=None).select_related("user").order_by("id")[:3])
    for action in unfinished:
        if not current.write(partial(bulk_actions.advance, action, current.now, may_wait=False)):
            stopped = {"finished_at": current.now, "first_refusal": "It stopped on an error; see the scheduler's log."}
            current.write(partial(BulkAction.objects.filter(id=action.pk).update, **stopped))
    return bool(unfinished)
