"""Records that a retry was decided and will never run, because its task ends while it waits."""

from django.db.models import F

from apps.jobs.models import WAITING, Attempt, Recount
from apps.jobs.models.tasks import TaskQuerySet
from apps.jobs.sql import bulk, rows
from controlplane.core.failures.retry import FINAL, Action

_RUN_AGAIN = [action.value for action in Action if action not in FINAL]


def withdraw_waiting(tasks: TaskQuerySet) -> None:
    """Call it before these tasks are ended."""
    withdraw_retries(tasks.filter(state__in=WAITING, attempt_count__gt=0))


def withdraw_retries(tasks: TaskQuerySet, later: int = 0) -> None:
    """`later` is the number of attempts that each task still counts, though they have been deleted."""
    last = Attempt.objects.filter(task__in=tasks, number=F("task__attempt_count") - later)
    found = last.filter(decision__action__in=_RUN_AGAIN).only("decision")
    attempts, recounts = [attempt for attempt in found if not attempt.decision.get("withdrawn")], []
    for attempt in attempts:
        before, attempt.decision = attempt.decision, attempt.decision | {"withdrawn": True}
        recounts.append(rows.new(Recount, attempt=attempt.pk, before=before, after=attempt.decision))
    bulk.write([(attempts, ["decision"])], [recounts])
