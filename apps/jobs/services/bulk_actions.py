"""One action on all the jobs that match a filter, or on the dependants of one job, a batch at a time."""

from bisect import bisect_right
from collections.abc import Callable, Mapping
from datetime import datetime
from itertools import accumulate
from typing import Any

from django.db import transaction
from django.db.models import Case, Count, F, Max, Q, QuerySet, When
from django.http import QueryDict
from django.utils import timezone

from apps.accounts.models import Role
from apps.accounts.permissions import Actor, actor_for
from apps.audit import services as audit
from apps.common.wake import wake_scheduler
from apps.jobs.models import BulkAction, Dependency, Job
from apps.jobs.queries.counts import jobs_within
from apps.jobs.queries.detail import failed_dependants
from apps.jobs.queries.filters import filter_jobs
from apps.jobs.queries.search import apply_search
from apps.jobs.serializers.inputs import BulkActionInput
from apps.jobs.services.admission import lock_queues
from apps.jobs.services.bulk_batch import Batch
from apps.jobs.transitions.unit_of_work import ROWS_AT_ONCE, unit_of_work
from controlplane.core.parsing import values
from controlplane.core.parsing.errors import FieldErrors
from controlplane.core.parsing.units import format_count

_BATCH = 200
_PROGRESS = ("after_job", "large_jobs", "done", "skipped", "first_refusal", "finished_at")
_MANY_TASKS = Q(made__gt=ROWS_AT_ONCE)
_MANY_ITEMS = Q(has_items=True, size__gt=ROWS_AT_ONCE)


def start(actor: Actor, data: object) -> BulkAction:
    actor.require_anywhere(Role.SUBMITTER, "act on jobs")
    given, now, errors = BulkActionInput.read(data), timezone.now(), FieldErrors()
    if given["action"] == BulkAction.Verb.RUN_NOW:
        actor.require_anywhere(Role.OPERATOR, "skip jobs' waits")
    if given.get("latest") and given["action"] != BulkAction.Verb.RETRY:
        errors.add("latest", "Only a retry takes this. To move jobs that wait, give the action use-latest alone.")
    with errors.at("filter"):
        jobs = matching(actor, given["action"], given["filter"], now)
    errors.raise_any()
    by_queue = list(jobs.order_by().values_list("queue").annotate(Count("id"), Max("id")))
    action = BulkAction(**given, matched=sum(count for _, count, _ in by_queue), created_at=now)
    action.last_job = max((last for _, _, last in by_queue), default=0)
    return _begin(actor, action, [queue for queue, _, _ in by_queue])


def retry_dependants(actor: Actor, job: Job, latest: bool) -> BulkAction:
    """Call it in the transaction that has retried the job."""
    ids = failed_dependants(job, actor.access())
    action = BulkAction(action=BulkAction.Verb.RETRY, latest=latest, filter={"dependants_of": job.pk}, dependants=ids)
    action.matched, action.last_job, action.created_at = len(ids), max(ids, default=0), timezone.now()
    return _begin(
        actor, action, [job.queue, *Job.objects.filter(id__in=ids).values_list("queue", flat=True).distinct()]
    )


@transaction.atomic
def _begin(actor: Actor, action: BulkAction, queues: list[str]) -> BulkAction:
    action.user, action.role, action.apps = actor.user, actor.cap, list(actor.apps)
    action.save()
    details = action.filter | ({"latest": True} if action.latest else {})
    after = audit.fields_of(action, "id", "action", "filter", "latest", "matched")
    audit.record(
        actor, f"jobs.{action.action}", format_count(action.matched, "job"), details, after=after, queue=queues
    )
    if action.action == BulkAction.Verb.RETRY and action.dependants is None:
        lock_queues(queues)  # all at once, since the two steps below may each need some
    _take_large_jobs(action, action.created_at)
    # The retried job is locked already, so to wait for its dependants' other parents could deadlock.
    advance(action, action.created_at, may_wait=action.dependants is None)
    return action


def _take_large_jobs(action: BulkAction, now: datetime) -> None:
    """Rewriting all of a job's tasks at once, or checking all of its items, is more than the scheduler can afford."""
    if action.action == BulkAction.Verb.CANCEL:
        return
    if action.dependants is None:
        large = _ahead(action, now).filter(_MANY_TASKS | _MANY_ITEMS if action.moves_jobs else _MANY_TASKS)
        action.large_jobs = list(large.order_by("id").values_list("id", flat=True))
        _take(action, action.large_jobs, now)
    elif action.latest:  # a dependant has few rows, and is retried in its turn, after its parents
        large = matching(_actor(action), action.action, {"reason": "dependency_failed"}, now).filter(_MANY_ITEMS)
        ids = sorted(set(large.values_list("id", flat=True)).intersection(action.dependants))
        action.large_jobs = [job.pk for job in _carry_out(action, ids, now, Batch.move_only) or ()]
    action.save(update_fields=_PROGRESS)


def advance(action: BulkAction, now: datetime, may_wait: bool = True) -> None:
    """Call it in a transaction, so that the jobs and the record of them change together.

    Unless it `may_wait`, it does nothing while a request has locked one of the batch's jobs or queues.
    """
    ahead, rows_of = _next(action, now)
    rows_before = accumulate((rows_of.get(job, 0) for job in ahead), initial=0)
    batch = [job for job, rows in zip(ahead[:_BATCH], rows_before, strict=False) if rows < ROWS_AT_ONCE]
    if not _take(action, [job for job in batch if job in rows_of], now, may_wait):
        return
    action.after_job, action.finished_at = max(batch, default=0), None if ahead[len(batch) :] else now
    action.save(update_fields=_PROGRESS)
    wake_scheduler()


def _actor(action: BulkAction) -> Actor:
    return actor_for(action.user, action.role, action.apps)


def _ahead(action: BulkAction, now: datetime) -> QuerySet[Job]:
    """With a list of dependants, this is wider than the list."""
    jobs = (
        matching(_actor(action), action.action, action.filter, now) if action.dependants is None else Job.objects.all()
    )
    return jobs.exclude(id__in=action.large_jobs or ()).filter(id__gt=action.after_job, id__lte=action.last_job)


def _next(action: BulkAction, now: datetime) -> tuple[list[int], dict[int, int]]:
    """The ids of a batch and one more; and for those that are still to be acted on, how many rows each means."""
    rows = Case(When(has_items=True, then=F("size")), default=F("made")) if action.moves_jobs else F("made")
    jobs = _ahead(action, now).order_by("id").values_list("id", rows)
    if action.dependants is None:
        return list(rows_of := dict(jobs[: _BATCH + 1])), rows_of
    first = bisect_right(action.dependants, action.after_job)
    ids = action.dependants[first : first + _BATCH + 1]
    return ids, dict(jobs.filter(id__in=ids))


def _take(action: BulkAction, ids: list[int], now: datetime, may_wait: bool = True) -> bool:
    queues = Job.objects.filter(id__in=ids).values_list("queue", flat=True)
    if action.action == BulkAction.Verb.RETRY and not lock_queues(queues, may_wait):
        return False
    if (refused := _carry_out(action, ids, now, lambda batch: batch.apply(action), may_wait)) is not None:
        action.done += len(ids) - len(refused)
    return refused is not None


def _carry_out(
    action: BulkAction, ids: list[int], now: datetime, step: Callable[[Batch], None], may_wait: bool = True
) -> list[Job] | None:
    """Returns the jobs that were skipped, or None if it could not lock them all."""
    parents = Dependency.objects.filter(job__in=ids).values_list("parent", flat=True)
    wanted = {*ids, *(parents if action.action == BulkAction.Verb.RETRY else ())}
    with unit_of_work(wanted, now, skip_locked=not may_wait) as changes:
        if not may_wait and len(changes.jobs) < len(wanted):
            return None
        step(batch := Batch(changes, _actor(action), [changes.jobs[pk] for pk in ids if pk in changes.jobs]))
    action.skipped += len(batch.refusals)
    action.first_refusal = action.first_refusal or next(iter(batch.refusals.values()), "")
    return list(batch.refusals)


def visible_actions(actor: Actor) -> QuerySet[BulkAction]:
    """A filter may name any job, so those who do not see all jobs see only their own actions."""
    actions = BulkAction.objects.defer("dependants")
    if actor.access().is_everything:
        return actions
    return actions.filter(user=actor.user, **({"role": Role.MEMBER} if actor.cap == Role.MEMBER else {}))


def matching(actor: Actor, verb: str, filters: Mapping[str, Any], now: datetime) -> QuerySet[Job]:
    """Of the jobs that the actor may do this to. A submitter's are only their own."""
    errors, query = FieldErrors(), QueryDict(mutable=True)
    for name, given in filters.items():
        with errors.at(name):
            query.setlist(name, [_as_text(value) for value in (given if isinstance(given, list) else [given])])
            if not any(text.strip(", ") for text in query.getlist(name)):
                errors.add(name, "It is empty, and would match every job. Give a value, or leave it out.")
    errors.raise_any()
    allowed = jobs_within(actor.access(Role.OPERATOR))
    if not actor.has(Role.OPERATOR) and verb != BulkAction.Verb.RUN_NOW:
        allowed |= Q(jobs_within(actor.access(Role.SUBMITTER)), owner=actor.user)
    jobs = Job.objects.filter(allowed)
    return filter_jobs(apply_search(jobs, " ".join(query.pop("q", [])), query), query, now)


def _as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else values.text(value)
