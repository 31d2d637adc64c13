"""Finds the causes of failed jobs and runs, and has pending events grouped into messages."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from functools import partial

from django.db.models import OuterRef, Subquery
from django.db.models.functions import Coalesce

from apps.failures.models import Cause
from apps.jobs.models import Attempt, Job, State, Task
from apps.jobs.queries import logs
from apps.scheduler.scheduler_pass import SchedulerPass
from apps.webhooks.models import MessageGroup, PendingEvent, Webhook
from apps.webhooks.services import grouping
from controlplane.core.failures.causes import error_line
from controlplane.core.parsing.values import storable

_BATCH = 200
_SEARCHED = 8 * 1024
_ADDRESSES_AT_ONCE = 10
_ASK_AGAIN = timedelta(seconds=1)
_CAUSE_PATIENCE = timedelta(seconds=2 * logs.PATIENCE)
_NEW_FOR = timedelta(minutes=1)
_NOT_FROM_AN_ATTEMPT = ("deadline", "allocation_timeout", "internal_error")


class MessageComposer:
    """Runs after failures have been given their causes. All its state is in the database."""

    def __init__(self) -> None:
        self._is_behind = False

    def compose(self, current: SchedulerPass, upkeep: bool) -> None:
        if not (upkeep or self._is_behind):
            return
        self._is_behind = current.pending.pending_events and _add_events(current)
        current.has_more_work |= self._is_behind
        if current.pending.due_counts:
            due = MessageGroup.objects.filter(until__lte=current.now).values("webhook")
            webhooks = list(Webhook.objects.filter(id__in=due)[:_ADDRESSES_AT_ONCE])
            current.writer.commit(webhooks, partial(grouping.send_counts, now=current.now), lambda _: None, current.now)


def _add_events(current: SchedulerPass) -> bool:
    """Returns whether more may be due."""
    due = list(PendingEvent.objects.filter(due_at__lte=current.now).order_by("due_at", "id")[:_BATCH])
    done = current.writer.commit(due, partial(_add, now=current.now), lambda _: None, current.now)
    if raised := {each.pk for each in due} - {each.pk for batch, _ in done for each in batch}:
        current.write(PendingEvent.objects.filter(id__in=raised).delete)  # it is logged, and would raise for ever
    return len(due) == _BATCH


def _add(due: Sequence[PendingEvent], now: datetime) -> None:
    jobs = _failed_jobs(due)
    attempts = _last_failures(set(jobs.values()))
    causes = Cause.objects.in_bulk({attempt.cause_id for attempt in attempts.values() if attempt.cause_id})
    lines = _error_lines([attempt for attempt in attempts.values() if attempt.cause_id])
    ready, early = [], []
    for each in due:
        attempt = attempts.get(jobs.get(each.pk, 0))
        if attempt and attempt.needs_cause and now - each.created_at < _CAUSE_PATIENCE:
            early.append(each.pk)
            continue
        if attempt and (cause := causes.get(attempt.cause_id)):
            is_new = each.created_at - cause.first_seen < _NEW_FOR
            each.data = each.data | {
                "cause": {"id": cause.pk, "line": lines.get(attempt.pk, cause.line), "is_new": is_new}
            }
        ready.append(each)
    PendingEvent.objects.filter(id__in=early).update(due_at=now + _ASK_AGAIN)
    grouping.add_events(ready, now)


def _failed_jobs(due: Sequence[PendingEvent]) -> dict[int, int]:
    """By the id of each event that reports a failure, the job whose cause explains it."""
    runs = {each.pk: each.data["id"] for each in due if each.event == "run.failed"}
    failed = Job.objects.filter(run__in=runs.values(), state=State.FAILED).exclude(end_code__in=_NOT_FROM_AN_ATTEMPT)
    first_of = dict(failed.order_by("-ended_at").values_list("run", "id"))
    return {pk: first_of[run] for pk, run in runs.items() if run in first_of} | {
        each.pk: each.data["id"]
        for each in due
        if each.event in ("job.failed", "job.limit_reached") and each.data["reason"]["code"] not in _NOT_FROM_AN_ATTEMPT
    }


def _last_failures(jobs: Collection[int]) -> dict[int, Attempt]:
    """By job, the attempt that failed it.

    Each subquery reads one entry of an index, since an array may have a million attempts.
    """
    first_failed = Task.objects.filter(job=OuterRef(OuterRef("pk")), state=State.FAILED).order_by("index")
    fatal = Attempt.objects.filter(task=Subquery(first_failed.values("id")[:1])).order_by("-number")
    counted = Attempt.objects.filter(job=OuterRef("pk"), counted=True).order_by("-ended_at")
    chosen = Coalesce(Subquery(fatal.values("id")[:1]), Subquery(counted.values("id")[:1]))
    ids = list(Job.objects.filter(id__in=jobs).annotate(attempt=chosen).values_list("attempt", flat=True))
    return {attempt.job_id: attempt for attempt in Attempt.objects.filter(id__in=ids)}


def _error_lines(attempts: Sequence[Attempt]) -> dict[int, str]:
    """Each program's own, since its cause's has the numbers and paths masked. An exception is in the job's reason."""
    programs = [attempt for attempt in attempts if not attempt.raised]
    tails = logs.tails([each for each in programs if (each.stdout_size, each.stderr_size) != (0, 0)], _SEARCHED)
    return {
        each.pk: storable(error_line(each.outcome, each.detail, *tails.get(each.pk, (b"", b"")))) for each in programs
    }
