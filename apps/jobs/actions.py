"""One action on all the jobs that match a filter, a batch at a time."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Count, Max, Q, QuerySet
from django.http import QueryDict
from django.utils import timezone

from apps.accounts.actors import Actor
from apps.accounts.models import Role
from apps.jobs import services
from apps.jobs.filters import filter_jobs
from apps.jobs.inputs import BulkActionInput
from apps.jobs.models import BulkAction, Job
from controlplane.core import values
from controlplane.core.faults import Conflict, Faults

VERBS = {"cancel": services.cancel, "retry": services.retry, "run-now": services.run_now}
_BATCH = 50


def start(actor: Actor, data: object) -> BulkAction:
    actor.require_role(Role.SUBMITTER, "act on jobs")
    given, now = BulkActionInput().read_or_raise(data), timezone.now()
    if given["action"] == BulkAction.Verb.RUN_NOW:
        actor.require_role(Role.OPERATOR, "skip jobs' waits")
    faults = Faults()
    with faults.at("filter"):
        found = _matching(actor, given["filter"], now).aggregate(count=Count("id"), last=Max("id"))
    faults.raise_any()
    with transaction.atomic():
        action = BulkAction.objects.create(
            **given,
            user=actor.user,
            role=actor.role,
            apps=list(actor.apps),
            matched=found["count"],
            last_job=found["last"] or 0,
            created_at=now,
        )
        advance(action, now)
    return action


def advance(action: BulkAction, now: datetime) -> None:
    """Call it in a transaction, so that the jobs and the record of them change together."""
    actor = Actor(action.user, action.role, tuple(action.apps))
    ahead = _matching(actor, action.filter, now).filter(id__gt=action.after_job, id__lte=action.last_job)
    jobs = list(ahead.order_by("id")[: _BATCH + 1])
    for job in jobs[:_BATCH]:
        try:
            VERBS[action.action](actor, job)
            action.done += 1
        except (Conflict, PermissionDenied) as refusal:
            action.skipped, action.first_refusal = action.skipped + 1, action.first_refusal or str(refusal)
        action.after_job = job.pk
    action.finished_at = None if jobs[_BATCH:] else now
    action.save()


def _matching(actor: Actor, filters: Mapping[str, Any], now: datetime) -> QuerySet[Job]:
    """A submitter's are only their own."""
    faults, query = Faults(), QueryDict(mutable=True)
    for name, given in filters.items():
        with faults.at(name):
            query.setlist(name, [values.text(value) for value in (given if isinstance(given, list) else [given])])
            if not any(text.strip(", ") for text in query.getlist(name)):
                faults.add(name, "It is empty, and would match every job. Give a value, or leave it out.")
    faults.raise_any()
    own = Q() if actor.has(Role.OPERATOR) else Q(owner=actor.user)
    return filter_jobs(services.visible_jobs(actor).filter(own), query, now)
