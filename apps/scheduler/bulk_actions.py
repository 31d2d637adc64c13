"""Carries on the bulk actions that were too large for their request."""

from functools import partial

from apps.jobs.models import BulkAction
from apps.jobs.services import bulk_actions
from apps.scheduler.scheduler_pass import SchedulerPass


def advance(current: SchedulerPass) -> None:
    if not current.pending.bulk_actions:
        return
    unfinished = list(BulkAction.objects.filter(finished_at=None).select_related("user").order_by("id")[:3])
    for action in unfinished:
        if not current.write(partial(bulk_actions.advance, action, current.now, may_wait=False)):
            stopped = {"finished_at": current.now, "first_refusal": "It stopped on an error; see the scheduler's log."}
            current.write(partial(BulkAction.objects.filter(id=action.pk).update, **stopped))
    current.has_more_work |= bool(unfinished)
