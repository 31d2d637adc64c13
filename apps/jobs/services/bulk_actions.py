"""One action on all the jobs that match a filter, a batch at a time."""

from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from itertools import accumulate
from typing import Any

from django.db import transaction
from django.db.models import Count, Max, Q, QuerySet
from django.http import QueryDict
from django.utils import timezone

from apps.accounts.models import Role
from apps.accounts.permissions import Actor, actor_for
from apps.audit import services as audit
from apps.common.wake import wake_scheduler
from apps.jobs.models import BulkAction, Dependency, Job
from apps.jobs.queries.filters import filter_jobs
from apps.jobs.queries.search import apply_search
from apps.jobs.serializers.inputs import BulkActionInput
from apps.jobs.services import operations
from apps.jobs.transitions import control
from apps.jobs.transitions.unit_of_work import ROWS_AT_ONCE, UnitOfWork, unit_of_work
from controlplane.core.parsing import values
from controlplane.core.parsing.errors import Conflict, FieldErrors
from controlplane.core.parsing.units import format_count

_TRANSITIONS = {"cancel": control.cancel, "retry": control.retry, "run-now": control.run_now}
_BATCH = 200


def start(actor: Actor, data: object) -> BulkAction:
    actor.require_role(Role.SUBMITTER, "act on jobs")
    given, now = BulkActionInput.read(data), timezone.now()
    if given["action"] == BulkAction.Verb.RUN_NOW:
        actor.require_role(Role.OPERATOR, "skip jobs' waits")
    errors = FieldErrors()
    with errors.at("filter"):
        found = matching(actor, given["filter"], now).aggregate(count=Count("id"), last=Max("id"))
    errors.raise_any()
    with transaction.atomic():
        action = BulkAction.objects.create(
            **given,
            user=actor.user,
            role=actor.cap,
            apps=list(actor.apps),
            matched=found["count"],
            last_job=found["last"] or 0,
            created_at=now,
        )
        audit.record(actor, f"jobs.{action.action}", format_count(action.matched, "job"), action.filter)
        _take_large_jobs(action, now)
        advance(action, now)
    return action


def _take_large_jobs(action: BulkAction, now: datetime) -> None:
    """To retry or hurry one rewrites all of its tasks at once, which the scheduler could not afford."""
    if action.action != BulkAction.Verb.CANCEL:
        action.large_jobs = list(_ahead(action, now).filter(made__gt=ROWS_AT_ONCE).values_list("id", flat=True))
        _carry_out(action, action.large_jobs, now)


def advance(action: BulkAction, now: datetime, may_wait: bool = True) -> None:
    """Call it in a transaction, so that the jobs and the record of them change together.

    Unless it `may_wait`, it does nothing while a request has locked one of the batch's jobs.
    """
    found = list(_ahead(action, now).order_by("id").values_list("id", "made")[: _BATCH + 1])
    rows_before = accumulate((made for _, made in found), initial=0)
    batch = [job for (job, _), rows in zip(found[:_BATCH], rows_before, strict=False) if rows < ROWS_AT_ONCE]
    if not _carry_out(action, batch, now, may_wait):
        return
    action.after_job, action.finished_at = max(batch, default=0), None if found[len(batch) :] else now
    action.save()
    wake_scheduler()


def _actor(action: BulkAction) -> Actor:
    return actor_for(action.user, action.role, action.apps)


def _ahead(action: BulkAction, now: datetime) -> QuerySet[Job]:
    jobs = matching(_actor(action), action.filter, now).exclude(id__in=action.large_jobs or ())
    return jobs.filter(id__gt=action.after_job, id__lte=action.last_job)


def _carry_out(action: BulkAction, ids: list[int], now: datetime, may_wait: bool = True) -> bool:
    parents = Dependency.objects.filter(job__in=ids).values_list("parent", flat=True)
    wanted = {*ids, *(parents if action.action == BulkAction.Verb.RETRY else ())}
    with unit_of_work(wanted, now, skip_locked=not may_wait) as changes:
        if not may_wait and len(changes.jobs) < len(wanted):
            return False
        jobs = [changes.jobs[pk] for pk in ids if pk in changes.jobs]
        refusals = _apply(changes, action.action, jobs, _actor(action).name)
    action.done, action.skipped = action.done + len(jobs) - len(refusals), action.skipped + len(refusals)
    action.first_refusal = action.first_refusal or next(iter(refusals), "")
    return True


def _apply(changes: UnitOfWork, verb: str, jobs: list[Job], by: str) -> list[str]:
    """Returns a sentence for each job that was skipped."""
    refusals = []
    if verb == BulkAction.Verb.RETRY:
        for queue, count in Counter(job.queue for job in jobs if job.can_be_retried).items():
            try:
                operations.readmit(queue, count)
            except Conflict as refusal:
                refusals += [str(refusal) for job in jobs if job.queue == queue]
                jobs = [job for job in jobs if job.queue != queue]
        jobs = control.retry_singles(changes, jobs, by)
    for job in jobs:
        try:
            _TRANSITIONS[verb](changes, job, by)
        except Conflict as refusal:
            refusals.append(str(refusal))
    return refusals


def matching(actor: Actor, filters: Mapping[str, Any], now: datetime) -> QuerySet[Job]:
    """A submitter's are only their own."""
    errors, query = FieldErrors(), QueryDict(mutable=True)
    for name, given in filters.items():
        with errors.at(name):
            query.setlist(name, [values.text(value) for value in (given if isinstance(given, list) else [given])])
            if not any(text.strip(", ") for text in query.getlist(name)):
                errors.add(name, "It is empty, and would match every job. Give a value, or leave it out.")
    errors.raise_any()
    own = Q() if actor.has(Role.OPERATOR) else Q(owner=actor.user)
    jobs = operations.visible_jobs(actor).filter(own)
    return filter_jobs(apply_search(jobs, " ".join(query.pop("q", [])), query), query, now)
