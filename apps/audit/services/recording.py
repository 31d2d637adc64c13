import json
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from apps.audit.models import Entry
from apps.audit.services.states import State, to_store
from controlplane.core.parsing import names

_LONGEST = 2000


class _Actor(Protocol):
    @property
    def name(self) -> str: ...


def record(
    actor: _Actor | None,
    action: str,
    target: str,
    details: object = None,
    *,
    before: State | None = None,
    after: State | None = None,
    queue: str | Iterable[str] = "",
) -> None:
    """Call it in the transaction that makes the change. With no actor, it was someone with a shell on the server.

    `before` and `after` may be whole: only what differs is stored. Leave out `before` for something new, and `after`
    for a deletion. `queue` decides who may read the entry; of several, it is filed under the one above them all.
    """
    _entry(actor.name if actor else "(server)", action, target, details, before, after, queue).save()


def record_each(by: str, action: str, made: Mapping[str, tuple[str, State]], details: str) -> None:
    """For what no user asks for by name, as when a worker declares its project: each target's queue and fields."""
    Entry.objects.bulk_create(
        _entry(by[:150], action, target, details, None, after, queue) for target, (queue, after) in made.items()
    )


def fields_of(row: object, *fields: str) -> dict[str, Any]:
    """A `before` or an `after`."""
    return {name: getattr(row, name) for name in fields}


def _entry(
    user: str,
    action: str,
    target: str,
    details: object,
    before: State | None,
    after: State | None,
    queue: str | Iterable[str],
) -> Entry:
    text = (
        details if isinstance(details, str) else json.dumps(details, ensure_ascii=False, default=str) if details else ""
    )
    before, after = to_store(before, after)
    above = queue if isinstance(queue, str) else _above_all(queue)
    return Entry(
        user=user, action=action, target=target, queue=above, details=text[:_LONGEST], before=before, after=after
    )


def _above_all(queues: Iterable[str]) -> str:
    lineages = [set(names.lineage(queue)) for queue in queues]
    return max(set.intersection(*lineages) if lineages else (), key=len, default="")
