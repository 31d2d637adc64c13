"""Which jobs a bulk action is for. They are listed once, so that it reaches no job that was not counted."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from django.core import signing
from django.db.models import Count, Exists, OuterRef, Q, QuerySet
from django.http import QueryDict
from django.utils import timezone

from apps.accounts.models import Role
from apps.accounts.permissions import Actor
from apps.common import id_sets
from apps.jobs.models import UNFINISHED, WAITING, BulkAction, Job, State, Task
from apps.jobs.queries.counts import jobs_within
from apps.jobs.queries.pauses import held_by_pauses
from apps.jobs.queries.search import find_jobs
from apps.jobs.queries.versions import is_outdated
from apps.jobs.serializers.inputs import BulkPreviewInput
from controlplane.core.parsing import values
from controlplane.core.parsing.errors import BadValue, FieldErrors

Verb = BulkAction.Verb
_EXAMPLES = 5


@dataclass(frozen=True, slots=True)
class Selection:
    """Some jobs, and the time at which they were shown."""

    jobs: str  # see `id_sets`
    count: int
    last: int
    at: datetime | None

    @classmethod
    def of(cls, ids: Sequence[int], at: datetime | None) -> Self:
        return cls(id_sets.pack(ids), len(ids), ids[-1] if ids else 0, at)

    def signed(self, actor: Actor, given: Mapping[str, Any]) -> str:
        assert self.at
        return _signer(actor, given).sign(f"{self.count}~{self.last}~{self.at.isoformat()}~{self.jobs}")

    @classmethod
    def read(cls, actor: Actor, given: Mapping[str, Any]) -> Self:
        try:
            count, last, at, jobs = _signer(actor, given).unsign(given["selection"]).split("~")
        except signing.BadSignature:
            raise BadValue("It is not from your preview of this action and filter. Ask for a new preview.") from None
        return cls(jobs, int(count), int(last), datetime.fromisoformat(at))


def _signer(actor: Actor, given: Mapping[str, Any]) -> signing.Signer:
    wanted = [actor.user.pk, given["action"], bool(given.get("latest")), given["filter"]]
    return signing.Signer(salt=f"{__name__} {json.dumps(wanted, sort_keys=True)}")


@dataclass(frozen=True)
class Preview:
    """What an action would reach now."""

    count: int
    states: Counter[str]
    apps: Counter[str]
    left_alone: Counter[str]  # by state, those that match but that the action does not apply to
    held: Counter[str]  # by paused queue
    newest: list[int]
    selection: str
    query: QueryDict  # its filter


def preview(actor: Actor, data: object) -> Preview:
    actor.require_anywhere(Role.SUBMITTER, "act on jobs")
    given, now = BulkPreviewInput.read(data), timezone.now()
    jobs = checked(actor, given, now)
    applies = _applies(given["action"])
    # One query gives the ids and their states, so that the two agree.
    rows = list(jobs.filter(applies).order_by("id").values_list("id", "state", "app"))
    ids = [pk for pk, _, _ in rows]
    others = jobs.exclude(applies).order_by().values_list("state").annotate(Count("id"))
    held = Counter[str]()
    if given["action"] in (Verb.RETRY, Verb.RUN_NOW):
        held = held_by_pauses(jobs.filter(applies if given["action"] == Verb.RETRY else Q(state__in=UNFINISHED)))
    return Preview(
        count=len(ids),
        states=Counter(state for _, state, _ in rows),
        apps=Counter(app for _, _, app in rows),
        left_alone=Counter(dict(others)),
        held=held,
        newest=ids[-_EXAMPLES:],
        selection=Selection.of(ids, now).signed(actor, given),
        query=as_query(given["filter"]),
    )


def _applies(verb: str) -> Q:
    if verb == Verb.RETRY:
        return Q(state__in=(State.FAILED, State.CANCELLED)) | Q(state=State.SUCCEEDED, counts__has_key=State.FAILED)
    if verb == Verb.USE_LATEST:
        return Q(is_outdated(), state__in=WAITING)
    timed = Task.objects.filter(job=OuterRef("pk"), state__in=WAITING, wait__gt="", due_at__isnull=False)
    return Q(*[Exists(timed)] * (verb == Verb.RUN_NOW), state__in=UNFINISHED)


def checked(actor: Actor, given: Mapping[str, Any], now: datetime) -> QuerySet[Job]:
    """The jobs that match, if the actor may ask for this."""
    errors = FieldErrors()
    if given["action"] == Verb.RUN_NOW:
        actor.require_anywhere(Role.OPERATOR, "skip jobs' waits")
    if given.get("latest") and given["action"] != Verb.RETRY:
        errors.add("latest", "Only a retry takes this. To move jobs that wait, give the action use-latest alone.")
    with errors.at("filter"):
        jobs = matching(actor, given["action"], given["filter"], now)
    errors.raise_any()
    return jobs


def matching(actor: Actor, verb: str, filters: Mapping[str, Any], now: datetime) -> QuerySet[Job]:
    """Of the jobs that the actor may do this to. A submitter's are only their own."""
    allowed = jobs_within(actor.access(Role.OPERATOR))
    if not actor.has(Role.OPERATOR) and verb != Verb.RUN_NOW:
        allowed |= Q(jobs_within(actor.access(Role.SUBMITTER)), owner=actor.user)
    return find_jobs(Job.objects.filter(allowed), as_query(filters), now)


def as_query(filters: Mapping[str, Any]) -> QueryDict:
    errors, query = FieldErrors(), QueryDict(mutable=True)
    for name, given in filters.items():
        with errors.at(name):
            query.setlist(name, [_as_text(value) for value in (given if isinstance(given, list) else [given])])
            if not any(text.strip(", ") for text in query.getlist(name)):
                errors.add(name, "It is empty, and would match every job. Give a value, or leave it out.")
    errors.raise_any()
    return query


def _as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else values.text(value)
