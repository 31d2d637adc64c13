"""Handlers for the calls that any task can make: ready, progress, add, and saving and loading a checkpoint."""

import base64
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from controlplane.core.outcomes import Raised
from controlplane.core.parsing import values
from controlplane.core.parsing.errors import BadValue, FieldErrors, Invalid
from controlplane.core.parsing.units import format_size
from controlplane.wire.messages import Add, Answer, Judge, Load, Request, Save, WorkDone
from controlplane.worker.task_api.context import AttemptContext

ENDED = "This attempt has ended."
MOST_ADDED = 10_000
_MOST_ADDED_BYTES = 10 * 2**20
_LONGEST_KEY = 255
_JUDGE_TIME = 5.0
_LONGEST_MESSAGE = 200
_LARGEST_CHECKPOINT = 16 * 2**20


@dataclass(frozen=True, slots=True)
class Call:
    """One call from a task, with its arguments."""

    context: AttemptContext
    arguments: Mapping[str, Any]
    caller_is_there: Callable[[], bool]

    def data(self, most: int, noun: str) -> bytes:
        try:
            data = base64.b64decode(values.text(self.arguments.get("data", "")), validate=True)
        except ValueError:
            raise BadValue("The data is not base64.") from None
        if len(data) > most:
            raise BadValue(f"{noun} has {len(data):,} bytes. The limit is {format_size(most)}.")
        return data

    def ask(self, request: Request) -> Answer:
        answer = self.context.reporter.ask(request)
        if answer is None or answer.refusal:
            raise BadValue(answer.refusal if answer else ENDED)
        return answer


def encode(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _ready(call: Call) -> None:
    call.context.become_ready()


def _progress(call: Call) -> None:
    given, errors = call.arguments, FieldErrors()
    with errors.at("done"):
        done = values.number(given.get("done"), 0, 2**62)
    with errors.at("total"):
        total = None if given.get("total") is None else values.number(given["total"], 0, 2**62)
    errors.raise_any()
    message = values.storable(call.context.secrets.mask_text(str(given.get("message") or "")))
    call.context.work_done = WorkDone(done, total, message[:_LONGEST_MESSAGE])


def _judge(call: Call) -> bool | None:
    """For a Celery task that has raised: whether that is final. None if the scheduler cannot say in time."""
    context = call.context
    raised = context.secrets.mask_exception(msgspec.convert(call.arguments.get("exception"), Raised))
    error = context.secrets.mask_text(values.text(call.arguments.get("error")))
    answer = context.reporter.ask(Judge(context.ticket, raised, error), _JUDGE_TIME)
    return answer.is_final if answer else None


def _save(call: Call) -> None:
    call.ask(Save(call.context.ticket, call.data(_LARGEST_CHECKPOINT, "The checkpoint")))


def _load(call: Call) -> str | None:
    data = call.ask(Load(call.context.ticket)).data
    return None if data is None else encode(data)


def _add(call: Call) -> int:
    items = values.sequence(call.arguments.get("items"))
    keys = [values.text(key) for key in values.sequence(call.arguments.get("keys") or [])]
    text = json.dumps(items, separators=(",", ":"))
    if len(items) > MOST_ADDED or len(text) > _MOST_ADDED_BYTES:
        raise BadValue(f"One call adds at most {MOST_ADDED:,} tasks and 10 MiB. Add them in several calls.")
    if keys and len(keys) != len(items):
        raise BadValue(f"There are {len(keys):,} keys for {len(items):,} tasks. Give one for each, or none.")
    if not all(1 <= len(key) <= _LONGEST_KEY for key in keys):
        raise BadValue(f"A key has 1 to {_LONGEST_KEY} characters.")
    for found in values.unstorable(items):
        raise Invalid(found)
    return call.ask(Add(call.context.ticket, text, keys)).count


CALLS: dict[str, Callable[[Call], Any]] = {
    "ready": _ready,
    "progress": _progress,
    "add": _add,
    "judge": _judge,
    "save": _save,
    "load": _load,
}
