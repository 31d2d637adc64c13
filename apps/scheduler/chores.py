"""Duty: work that no attempt waits for, a batch in each pass."""

from functools import partial

from apps.failures import sorting
from apps.jobs import actions
from apps.jobs.models import Attempt, BulkAction
from apps.scheduler.context import Pass

_BATCH = 200


class Chores:
    def __init__(self) -> None:
        self._is_behind = False

    def do(self, current: Pass, upkeep: bool) -> None:
        if upkeep or self._is_behind:
            self._is_behind = _sort_failures(current) | _advance_actions(current)
            current.unfinished |= self._is_behind


def _sort_failures(current: Pass) -> bool:
    attempts = list(Attempt.objects.filter(needs_cause=True).defer("decision").order_by("id")[:_BATCH])
    done = current.guard.commit(attempts, partial(sorting.sort, now=current.now), lambda _: None, current.now)
    if unsortable := {attempt.pk for attempt in attempts} - {attempt.pk for batch, _ in done for attempt in batch}:
        current.write(partial(Attempt.objects.filter(id__in=unsortable).update, needs_cause=False))
    return len(attempts) == _BATCH and any(not attempt.needs_cause for attempt in attempts)


def _advance_actions(current: Pass) -> bool:
    unfinished = list(BulkAction.objects.filter(finished_at=None).select_related("user").order_by("id")[:3])
    for action in unfinished:
        if not current.write(partial(actions.advance, action, current.now)):
            stopped = {"finished_at": current.now, "first_refusal": "It stopped on an error; see the scheduler's log."}
            current.write(partial(BulkAction.objects.filter(id=action.pk).update, **stopped))
    return bool(unfinished)
