"""What is stored of a thing before and after a change: only what differs, with no secret, and of bounded size."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder

from controlplane.core.parsing.values import same, storable

State = Mapping[str, Any]

HIDDEN = "(hidden)"
HIDDEN_AND_NEW = "(hidden, new)"
_LONGEST_FIELD = 8000
_SECRET_NAME = re.compile(r"env|(.*[_-])?(password|secret|token|api[_-]?key)", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Secret:
    """A value of which the log says only that it changed. Fields named env, password, secret or token need none."""

    value: object = field(repr=False)


def to_store(before: State | None, after: State | None) -> tuple[State | None, State | None]:
    if before is None or after is None:
        return _stored(_marked(before), HIDDEN), _stored(_marked(after), HIDDEN)
    old, new = _differences(_marked(before), _marked(after))
    return _stored(old, HIDDEN), _stored(new, HIDDEN_AND_NEW)


def _marked(value: Any, is_secret: bool = False) -> Any:
    """As JSON has it, but with a `Secret` for each value to hide. The names within a secret mapping stay."""
    if isinstance(value, Mapping):
        return {
            storable(str(name)): _marked(inner, is_secret or bool(_SECRET_NAME.fullmatch(str(name))))
            for name, inner in value.items()
        }
    if isinstance(value, Secret):
        return _marked(value.value, True)
    if is_secret and value not in (None, "", []):
        return Secret(value)
    if isinstance(value, list | tuple):
        return [_marked(inner) for inner in value]
    if value is None or isinstance(value, bool | int | float):
        return value
    return DjangoJSONEncoder().default(value) if isinstance(value, datetime) else storable(str(value))


def _differences(before: State, after: State) -> tuple[State, State]:
    old, new = dict(before), dict(after)
    for name in before.keys() & after.keys():
        if same(before[name], after[name]):
            del old[name], new[name]
        elif isinstance(before[name], dict) and isinstance(after[name], dict):
            old[name], new[name] = _differences(before[name], after[name])
    return old, new


def _stored(state: State | None, hidden: str) -> State | None:
    if state is None:
        return None
    texts = {name: json.dumps(value, ensure_ascii=False, default=lambda _: hidden) for name, value in state.items()}
    return {
        name: json.loads(text)
        if len(text) <= _LONGEST_FIELD
        else f"{text[:_LONGEST_FIELD]}... ({len(text):,} characters in all)"
        for name, text in texts.items()
    }
