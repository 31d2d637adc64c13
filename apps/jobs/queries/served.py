"""The wait that followed each failed attempt. It is read from the next attempt, so it costs no write."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from django.db.models import Q

from apps.jobs.models import Attempt, Task
from controlplane.core.failures.counting import is_run_again
from controlplane.core.failures.served import Served

_ROUNDING = timedelta(milliseconds=1)


def add_served(attempts: Iterable[Attempt]) -> None:
    """Set `served` on those that have a decision, with at most two queries."""
    decided = [attempt for attempt in attempts if attempt.decision]
    retried = [attempt for attempt in decided if is_run_again(attempt.decision)]
    for attempt in decided:
        attempt.served = Served(is_withdrawn=bool(attempt.decision.get("withdrawn")))
    later = Attempt.objects.filter(task__in={a.task_id for a in retried}, number__in={a.number + 1 for a in retried})
    starts = {
        (task, number - 1, round_): started_at or assigned_at
        for task, number, round_, started_at, assigned_at in later.values_list(
            "task", "number", "round", "started_at", "assigned_at"
        )
    }
    began = {attempt: starts.get((attempt.task_id, attempt.number, attempt.round)) for attempt in retried}
    hurried = _hurried([attempt for attempt, at in began.items() if at is None])
    for attempt, at in began.items():
        assert attempt.ended_at
        over_at = at or hurried.get(attempt)
        due_at = attempt.ended_at + timedelta(seconds=attempt.decision["delay"])
        waited = max(0.0, (at - attempt.ended_at).total_seconds()) if at else None
        attempt.served = Served(waited, was_skipped=over_at is not None and over_at < due_at - _ROUNDING)


def _hurried(attempts: list[Attempt]) -> dict[Attempt, datetime | None]:
    """When the retries of these became due, if "run now" made them so. A group's first task waits for them all."""
    groups = {attempt.job_id for attempt in attempts if attempt.generation is not None}
    theirs = Q(id__in=[attempt.task_id for attempt in attempts]) | Q(job__in=groups, index__lte=0)
    found = list(Task.objects.filter(theirs, hurried=True).values_list("id", "job", "due_at"))
    by_task, by_job = {task: at for task, _, at in found}, {job: at for _, job, at in found if job in groups}
    return {attempt: by_task.get(attempt.task_id) or by_job.get(attempt.job_id) for attempt in attempts}
