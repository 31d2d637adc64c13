"""An entry's before and after, field by field, for the page."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from apps.audit.models import Entry
from controlplane.core.policy.keys import RULES
from controlplane.core.policy.rule_words import in_words


class Change(NamedTuple):
    field: str
    before: str | None  # None for something new
    after: str | None  # None for a deletion


def changes_in(entry: Entry) -> list[Change]:
    """Of something new or deleted, the fields that are empty are left out."""
    before, after = (dict(_flat(side or {})) for side in (entry.before, entry.after))
    is_change = entry.before is not None and entry.after is not None
    return [
        Change(
            field,
            None if entry.before is None else _text(field, before.get(field)),
            None if entry.after is None else _text(field, after.get(field)),
        )
        for field in sorted(before.keys() | after.keys())
        if is_change or before.get(field, after.get(field)) not in (None, "", [])
    ]


def _flat(state: dict[str, Any], path: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in state.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{path}{name}.")
        else:
            yield f"{path}{name}", value


def _text(field: str, value: Any) -> str:
    if value in (None, "", []):
        return "(none)"
    if field.endswith(RULES) and isinstance(value, list):
        with suppress(KeyError, TypeError, AttributeError):  # a parameter may have that name too
            return "; ".join(map(in_words, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
