"""What a running program may ask of its worker."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from controlplane.core import values
from controlplane.core.faults import BadValue, Invalid
from controlplane.wire.messages import Add, Answer, Request
from controlplane.worker.presence import Presence

ENDED = "This attempt has ended."
MOST_ADDED = 10_000
_MOST_ADDED_BYTES = 10 * 2**20
_LONGEST_KEY = 255

Call = Mapping[str, Any]


def _ask(presence: Presence, request: Request) -> Answer:
    answer = presence.reporter.ask(request)
    if answer is None or answer.refusal:
        raise BadValue(answer.refusal if answer else ENDED)
    return answer


def _ready(presence: Presence, call: Call) -> None:
    presence.become_ready()


def _add(presence: Presence, call: Call) -> int:
    items = values.sequence(call.get("items"))
    keys = [values.text(key) for key in values.sequence(call.get("keys") or [])]
    text = json.dumps(items, separators=(",", ":"))
    if len(items) > MOST_ADDED or len(text) > _MOST_ADDED_BYTES:
        raise BadValue(f"One call adds at most {MOST_ADDED:,} tasks and 10 MiB. Add them in several calls.")
    if keys and len(keys) != len(items):
        raise BadValue(f"There are {len(keys):,} keys for {len(items):,} tasks. Give one for each, or none.")
    if not all(1 <= len(key) <= _LONGEST_KEY for key in keys):
        raise BadValue(f"A key has 1 to {_LONGEST_KEY} characters.")
    for fault in values.unstorable(items):
        raise Invalid(fault)
    return _ask(presence, Add(presence.ticket, text, keys)).count


CALLS: dict[str, Callable[[Presence, Call], Any]] = {"ready": _ready, "add": _add}
