"""Corrects the roll-ups when a decision changes after its attempt was counted.

Each roll-up takes the attempt out as it was, and adds it as it is.
"""

from collections.abc import Sequence

from apps.failures import transitions as failures
from apps.history import transitions as history
from apps.jobs.models import Attempt, Recount
from apps.jobs.queries.summaries import Ended
from apps.jobs.sql import rows
from apps.monitoring.transitions import Totals
from apps.scheduler.scheduler_pass import SchedulerPass
from apps.usage import transitions as usage

_BATCH = 500


def run(current: SchedulerPass, last: int) -> bool:
    """Up to the id `last`, since only what has been counted can be corrected. Returns whether more are left."""
    if not last:
        return False
    due = list(Recount.objects.filter(id__lte=last).order_by("id")[:_BATCH])
    done = current.writer.commit(due, _recount, lambda _: None, current.now)
    if raised := {each.pk for each in due} - {each.pk for batch, _ in done for each in batch}:
        current.write(Recount.objects.filter(id__in=raised).delete)  # it is logged, and would raise for ever
    return len(due) == _BATCH


def _recount(due: Sequence[Recount]) -> None:
    stored = Attempt.objects.select_related("task__job").defer("task__result", "task__job__params")
    attempts = stored.in_bulk({each.attempt for each in due})
    before, after, cured = [], [], []
    for each in due:
        if attempt := attempts.get(each.attempt):  # or retention has deleted it
            was, now = _decided(attempt, each.before), _decided(attempt, each.after)
            if was.counts_as != now.counts_as:
                before.append(Ended.of(was))
                after.append(Ended.of(now))
                cured += [now] * (not now.counts_as_failure)
    history.record(after, (), undone=before)
    usage.record(after, undone=before)
    failures.forget_causes(cured)
    totals = Totals()
    totals.note_recounts(before, after)
    totals.save()
    Recount.objects.filter(id__in=[each.pk for each in due]).delete()


def _decided(attempt: Attempt, decision: object) -> Attempt:
    other = rows.copy(attempt)
    other.task, other.decision = attempt.task, decision
    return other
