"""Carries runs on: hears of their jobs' ends, and submits the jobs of the steps that are then due."""

from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

from apps.accounts.permissions import SYSTEM
from apps.jobs.models import RunNotice
from apps.jobs.services.reader import SubmissionReader
from apps.scheduler.incremental import IncrementalRunner, Steps
from apps.scheduler.scheduler_pass import SchedulerPass
from apps.scheduler.timers import oldest_and_latest
from apps.workflows.models import Step
from apps.workflows.services.drafting import draft_of
from apps.workflows.services.starting import Prepared, start_steps, wake_steps_with_room
from apps.workflows.transitions import control, progress
from apps.workflows.transitions.run_changes import changing_runs
from controlplane.core.parsing.errors import Invalid

_STEPS_AT_ONCE = 200
_MOST_IN_HAND = 500
_LARGE_AT_ONCE = 4  # each may hold some tens of MiB
_LOOK_FOR_ROOM = timedelta(seconds=0.5)


class RunAdvancer:
    """Holds the steps whose jobs are being made. If it is lost they are still due, and are begun again."""

    def __init__(self) -> None:
        self._work = IncrementalRunner()
        self._in_hand: dict[int, Step] = {}
        self._prepared: list[Prepared] = []
        self._looked_for_room_at: datetime | None = None

    def advance(self, current: SchedulerPass) -> None:
        if current.pending.run_notices:
            _heed_notices(current)
        if current.pending.steps_without_room:
            self._look_for_room(current)
        if current.pending.due_steps and len(self._in_hand) < _MOST_IN_HAND:
            self._take_due(current)
        try:
            self._work.run_steps(current)
            self._start_prepared(current)
        except Exception:  # such as an outage, which ends the pass and may have dropped a step
            self._work, self._in_hand, self._prepared = IncrementalRunner(), {}, []
            raise

    def _look_for_room(self, current: SchedulerPass) -> None:
        if self._looked_for_room_at is None or abs(current.now - self._looked_for_room_at) >= _LOOK_FOR_ROOM:
            self._looked_for_room_at = current.now
            current.write(partial(wake_steps_with_room, current.now))

    def _take_due(self, current: SchedulerPass) -> None:
        room = _LARGE_AT_ONCE - sum(step.is_large for step in self._in_hand.values())
        due = Step.objects.filter(due_at__lte=current.now).exclude(id__in=self._in_hand).order_by("due_at", "id")
        due = due.filter(is_large=False) if room <= 0 else due
        # Only the ids at first, since a large step's row may take 2 MiB.
        listed = sorted(oldest_and_latest(due.values_list("due_at", "id", "is_large"), _STEPS_AT_ONCE))
        large = [pk for _, pk, is_large in listed if is_large]
        large = list(dict.fromkeys([*large[:1], *large[-1:], *large]))[:room]  # the latest need not wait for a flood
        small = [pk for _, pk, is_large in listed if not is_large]
        reader = SubmissionReader(SYSTEM, current.resolver)
        for step in due.filter(id__in=[*large, *small]).select_related("run"):
            self._in_hand[step.pk] = step
            self._work.start(step.pk, self._prepare(step, reader), partial(self._give_up, step))

    def _prepare(self, step: Step, reader: SubmissionReader) -> Steps:
        yield
        try:
            prepared = Prepared(step, (yield from draft_of(step, reader)))
        except Invalid as refusal:
            prepared = Prepared(step, refusal)
        self._prepared.append(prepared)

    def _give_up(self, step: Step, current: SchedulerPass, error: Exception) -> None:
        current.writer.record_error(None, error, current.now)
        self._prepared.append(Prepared(step, None))

    def _start_prepared(self, current: SchedulerPass) -> None:
        prepared, self._prepared = self._prepared, []
        start = partial(start_steps, now=current.now, resolver=current.resolver)
        committed = current.writer.commit(prepared, start, lambda _: None, current.now)
        written = {each.step.pk for batch, _ in committed for each in batch}
        locked = {run for _, runs in committed for run in runs}
        for each in prepared:
            if each.step.run_id in locked:  # the request that holds it causes another pass
                self._prepared.append(each)
            elif each.step.pk not in written and each.job is not None:
                self._prepared.append(replace(each, job=None))
                current.has_more_work = True
            else:
                del self._in_hand[each.step.pk]
                if each.step.pk not in written:
                    _abandon(current, each.step.run_id)


def _heed_notices(current: SchedulerPass) -> None:
    notices = oldest_and_latest(RunNotice.objects.order_by("id"))
    committed = current.writer.commit(notices, partial(progress.heed, now=current.now), lambda _: None, current.now)
    raised = {notice.run for notice in set(notices).difference(*(batch for batch, _ in committed))}
    for run in raised:
        _abandon(current, run)
    if not (raised or any(locked for _, locked in committed)):
        current.has_more_work |= current.pending.run_notices


def _abandon(current: SchedulerPass, run_id: int) -> None:
    def abandon() -> None:
        with changing_runs([run_id], current.now, skip_locked=True) as changes:
            for run in changes.runs.values():
                control.abandon(changes, run)

    current.write(abandon)
