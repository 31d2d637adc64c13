"""The names in a filter that nothing has. A slip of the hand must not look like a cluster where nothing happens."""

from collections.abc import Callable, Collection, Iterator, Sized
from dataclasses import dataclass

from django.http import QueryDict

from apps.accounts.models import User
from apps.accounts.permissions import Actor
from apps.catalog.models import AD_HOC
from apps.catalog.permissions import visible_apps
from apps.jobs.models import Attempt
from apps.jobs.queries import counts
from apps.jobs.queries.filters import FILTERS
from apps.jobs.queries.search import read_search
from apps.monitoring.queries.workers import visible_workers
from apps.queues.queries import queue_names
from apps.schedules.queries import visible_schedules
from controlplane.core.parsing import names
from controlplane.core.parsing.errors import nearest, quote
from controlplane.core.parsing.values import storable

_MOST_CHECKED = 10


@dataclass(frozen=True, slots=True)
class UnknownName:
    problem: str
    parameter: str  # of the query
    given: str
    meant: str  # empty if nothing is near

    def __str__(self) -> str:
        return f"{self.problem} Did you mean {quote(self.meant)}?" if self.meant else self.problem


def _queues(actor: Actor, wanted: list[str]) -> Collection[str]:
    """Also deleted ones that still have jobs, and those above a member's own."""
    own = {*queue_names(actor), *(queue for queue, _ in counts.totals(actor.access()))}
    return {level for queue in own for level in names.lineage(queue)}


def _workers(actor: Actor, wanted: list[str]) -> Collection[str]:
    known = set(visible_workers(actor.access()).values_list("name", flat=True))
    if actor.access().is_everything:  # a removed worker's attempts stay
        known.update(name for name in wanted if name not in known and Attempt.objects.filter(worker=name).exists())
    return known


def _users(actor: Actor, wanted: list[str]) -> Collection[str]:
    """A member is not told who else has an account."""
    return User.objects.values_list("username", flat=True) if actor.access().is_everything else wanted


_KNOWN: dict[str, Callable[[Actor, list[str]], Collection[str]]] = {
    "queue": _queues,
    "app": lambda actor, _: {AD_HOC, *visible_apps(actor).values_list("name", flat=True)},
    "worker": _workers,
    "schedule": lambda actor, _: visible_schedules(actor).values_list("name", flat=True),
    "user": _users,
}
_KINDS = {kind: kind for kind in _KNOWN} | {"failed_in": "queue", "failed_on": "worker", "owner": "user"}


def in_filters(actor: Actor, query: QueryDict, of_search: bool = False) -> Iterator[UnknownName]:
    for parameter, kind in _KINDS.items():
        given = (part.strip() for text in query.getlist(parameter) for part in storable(text).split(","))
        if wanted := list(dict.fromkeys(filter(None, given)))[:_MOST_CHECKED]:
            known = _KNOWN[kind](actor, wanted)
            for name in wanted:
                if name not in known:
                    problem = f"There is no {kind} {quote(name)}."
                    yield UnknownName(problem, "q" if of_search else parameter, name, nearest(name, known))


def warnings_if_empty(actor: Actor, query: QueryDict, found: Sized) -> dict[str, list[str]]:
    """What an answer of the REST API gains if it has found nothing, and a name may be why."""
    unknown = [] if found else list(map(str, in_filters(actor, query)))
    return {"warnings": unknown} if unknown else {}


def in_job_query(actor: Actor, query: QueryDict, has_matches: bool) -> list[UnknownName]:
    search = read_search(query)
    found = [*in_filters(actor, query), *in_filters(actor, search.filters, of_search=True)]
    for word in () if has_matches else search.words:
        name, _, value = word.partition(":")
        if value and name.lower() not in FILTERS and (meant := nearest(name, FILTERS)):
            problem = f"There is no filter {quote(name)}, so {quote(word)} was searched for as a word."
            found.append(UnknownName(problem, "q", word, f"{meant}:{value}"))
    return found
