"""One action on the jobs that matched a filter, or on the dependants of one job, a batch at a time."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from itertools import accumulate, islice

from django.db import transaction
from django.db.models import Case, F, Q, QuerySet, When
from django.utils import timezone

from apps.accounts.models import Role
from apps.accounts.permissions import Actor, actor_for
from apps.audit import services as audit
from apps.common import id_sets
from apps.common.wake import wake_scheduler
from apps.jobs.models import BulkAction, Dependency, Job
from apps.jobs.queries.detail import failed_dependants
from apps.jobs.queries.pauses import held_by_pauses
from apps.jobs.serializers.inputs import BulkActionInput
from apps.jobs.services.admission import lock_queues
from apps.jobs.services.bulk_batch import Batch, why_not_reached
from apps.jobs.services.bulk_selection import Selection, checked, matching
from apps.jobs.sql.locks import lock_jobs
from apps.jobs.transitions.unit_of_work import ROWS_AT_ONCE, unit_of_work
from controlplane.core.parsing.errors import FieldErrors
from controlplane.core.parsing.units import format_count

_BATCH = 200
_MOST_IDS_IN_A_QUERY = 10_000
_PROGRESS = ("after_job", "large_jobs", "done", "skipped", "first_refusal", "skips", "held", "finished_at")
_MANY_TASKS = Q(made__gt=ROWS_AT_ONCE)
_MANY_ITEMS = Q(has_items=True, size__gt=ROWS_AT_ONCE)


def start(actor: Actor, data: object, selection: Selection | None = None) -> BulkAction:
    """On the jobs of a selection that still match. With none here or in `data`, on all that match now."""
    actor.require_anywhere(Role.SUBMITTER, "act on jobs")
    given, now, errors = BulkActionInput.read(data), timezone.now(), FieldErrors()
    jobs = checked(actor, given, now).order_by("id")
    with errors.at("selection"):
        selection = Selection.read(actor, given) if "selection" in given else selection
    errors.raise_any()
    selection = selection or Selection.of(list(jobs.values_list("id", flat=True)), None)
    given.pop("selection", None)
    action = BulkAction(**given, chosen=selection.jobs, shown_at=selection.at, created_at=now)
    action.matched, action.last_job = selection.count, selection.last
    is_short = selection.count <= _MOST_IDS_IN_A_QUERY
    chosen = jobs.filter(Q(id__in=list(id_sets.unpack(selection.jobs))) if is_short else Q(id__lte=selection.last))
    return _begin(actor, action, list(chosen.order_by().values_list("queue", flat=True).distinct()))


def lock_with_large_dependants(actor: Actor, job: Job) -> None:
    """Before a retry that moves its dependants too. To lock the job first, and those later, could deadlock."""
    dependants = failed_dependants(job, actor.access())  # also those that are only about to fail
    between = Job.objects.filter(_MANY_ITEMS, id__range=(job.pk, max(dependants, default=job.pk)))
    if large := set(between.values_list("id", flat=True)).intersection(dependants):
        lock_queues([job.queue])
        parents = Dependency.objects.filter(job__in=(ids := [job.pk, *large])).values_list("parent", flat=True)
        lock_jobs({*ids, *parents}, skip_locked=False)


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
    # To wait for more jobs while it holds a retried or a large one could deadlock. The scheduler takes over then.
    advance(action, action.created_at, may_wait=action.dependants is None and not action.large_jobs)
    return action


def _take_large_jobs(action: BulkAction, now: datetime) -> None:
    """Rewriting all of a job's tasks at once, or checking all of its items, is more than the scheduler can afford."""
    if action.action == BulkAction.Verb.CANCEL:
        return
    if action.dependants is None:
        jobs = _still_matching(action, now)
        large = jobs.filter(_MANY_TASKS | _MANY_ITEMS if action.moves_jobs else _MANY_TASKS)
        if found := set(large.values_list("id", flat=True)):
            action.large_jobs = list(filter(found.__contains__, id_sets.unpack(action.chosen or "")))
            _take(action, jobs, action.large_jobs, now)
    elif action.latest:  # a dependant has few rows, and is retried in its turn, after its parents
        large = matching(_actor(action), action.action, {"reason": "dependency_failed"}, now).filter(_MANY_ITEMS)
        ids = sorted(set(large.values_list("id", flat=True)).intersection(action.dependants))
        with unit_of_work(_with_parents(action, ids), now) as changes:
            batch = Batch(changes, _actor(action), [changes.jobs[pk] for pk in ids if pk in changes.jobs])
            batch.move_only()
        for refusal in batch.refusals.values():
            action.skip(refusal.code, str(refusal))
        action.large_jobs = [job.pk for job in batch.refusals]
    action.save(update_fields=_PROGRESS)


def advance(action: BulkAction, now: datetime, may_wait: bool = True) -> None:
    """Call it in a transaction, so that the jobs and the record of them change together.

    Unless it `may_wait`, it does nothing while a request has locked one of the batch's jobs or queues.
    """
    jobs = _still_matching(action, now)
    ahead = _next(action, jobs)
    rows = Case(When(has_items=True, then=F("size")), default=F("made")) if action.moves_jobs else F("made")
    rows_of = dict(Job.objects.filter(id__in=ahead).values_list("id", rows))
    rows_before = accumulate((rows_of.get(job, 0) for job in ahead), initial=0)
    batch = [job for job, rows in zip(ahead[:_BATCH], rows_before, strict=False) if rows < ROWS_AT_ONCE]
    if not _take(action, jobs, batch, now, may_wait):
        return
    action.after_job, action.finished_at = max(batch, default=0), None if ahead[len(batch) :] else now
    action.save(update_fields=_PROGRESS)
    wake_scheduler()


def _actor(action: BulkAction) -> Actor:
    return actor_for(action.user, action.role, action.apps)


def _still_matching(action: BulkAction, now: datetime) -> QuerySet[Job]:
    if action.dependants is not None:
        return Job.objects.all()
    return matching(_actor(action), action.action, action.filter, now)


def _next(action: BulkAction, jobs: QuerySet[Job]) -> list[int]:
    """The ids of a batch, and one more."""
    taken = set(action.large_jobs or ())
    ids: Iterable[int]
    if action.dependants is not None:
        ids = action.dependants[bisect_right(action.dependants, action.after_job) :]
    elif action.chosen is not None:
        ids = id_sets.unpack(action.chosen, action.after_job)
    else:
        ahead = jobs.filter(id__gt=action.after_job, id__lte=action.last_job).exclude(id__in=taken)
        ids = ahead.order_by("id").values_list("id", flat=True)[: _BATCH + 1]
    return list(islice((job for job in ids if job not in taken), _BATCH + 1))


def _with_parents(action: BulkAction, ids: list[int]) -> set[int]:
    parents = Dependency.objects.filter(job__in=ids).values_list("parent", flat=True)
    return {*ids, *(parents if action.action == BulkAction.Verb.RETRY else ())}


def _take(action: BulkAction, jobs: QuerySet[Job], ids: list[int], now: datetime, may_wait: bool = True) -> bool:
    """Act on those of the ids that are among `jobs`, and count the others. False if it could not lock them all."""
    actor, own = _actor(action), jobs.filter(id__in=ids)
    queue_of = dict(own.values_list("id", "queue"))
    if action.action == BulkAction.Verb.RETRY and not lock_queues(queue_of.values(), may_wait):
        return False
    with unit_of_work(wanted := _with_parents(action, list(queue_of)), now, skip_locked=not may_wait) as changes:
        if not may_wait and len(changes.jobs) < len(wanted):
            return False
        # Asked again, since one may have started before it was locked.
        reached = sorted(changes.jobs.keys() & set(own.values_list("id", flat=True)) & queue_of.keys())
        batch = Batch(changes, actor, [changes.jobs[pk] for pk in reached])
        batch.apply(action)
    action.done += len(reached) - len(batch.refusals)
    for refusal in (*batch.refusals.values(), *why_not_reached(actor, action, sorted(set(ids) - set(reached)))):
        action.skip(refusal.code, str(refusal))
    if action.action in (BulkAction.Verb.RETRY, BulkAction.Verb.RUN_NOW):
        refused = {job.pk for job, refusal in batch.refusals.items() if refusal.code != BulkAction.ALREADY}
        action.held = dict(Counter(action.held) + held_by_pauses(Job.objects.filter(id__in=set(reached) - refused)))
    return True


def visible_actions(actor: Actor) -> QuerySet[BulkAction]:
    """A filter may name any job, so those who do not see all jobs see only their own actions."""
    actions = BulkAction.objects.defer("dependants")
    if actor.access().is_everything:
        return actions
    return actions.filter(user=actor.user, **({"role": Role.MEMBER} if actor.cap == Role.MEMBER else {}))
