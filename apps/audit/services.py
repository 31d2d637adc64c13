import json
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
