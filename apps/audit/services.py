import json
from collections.abc import Iterable
from typing import Protocol

from apps.audit.models import Entry

_LONGEST = 2000


class _Actor(Protocol):
    @property
    def name(self) -> str: ...


def record(actor: _Actor | None, action: str, target: str, details: object = None) -> None:
    """Call it in the transaction that makes the change. With no actor, it was someone with a shell on the server."""
    text = (
        details if isinstance(details, str) else json.dumps(details, ensure_ascii=False, default=str) if details else ""
    )
    Entry.objects.create(
        user=actor.name if actor else "(server)", action=action, target=target, details=text[:_LONGEST]
    )


def record_each(by: str, action: str, targets: Iterable[str], details: str) -> None:
    """For changes that no user asks for by name, as when a worker declares its project."""
    Entry.objects.bulk_create(Entry(user=by[:150], action=action, target=each, details=details) for each in targets)
