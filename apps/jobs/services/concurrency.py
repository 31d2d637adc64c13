"""The concurrency key of a new job: its submission's, or else the one that its app makes of its parameters."""

import base64
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from controlplane.core.commands.app_spec import AppSpec
from controlplane.core.commands.key_template import concurrency_for, parameters_in
from controlplane.core.parsing.errors import FieldErrors, Invalid, quote

ONE_KEY = "The app makes the job's one concurrency key of this. Give all tasks one value, or give `concurrency`."


class _Envelope(msgspec.Struct):
    content_type: str | None
    body: str


def of_submission(
    spec: AppSpec, params: Mapping[str, Any], items: Iterable[Any], items_field: str
) -> dict[str, Any] | None:
    """For one that names no key. `items` are as they were given."""
    errors, used = FieldErrors(), parameters_in(spec)
    for position, item in enumerate(items if used else ()):
        if isinstance(item, dict) and (own := used.intersection(item)):
            errors.add(f"{items_field}.{position}.{min(own)}", ONE_KEY)
            errors.raise_any()
    with errors.at("params"):
        found = concurrency_for(spec, params)
    errors.raise_any()
    return found


def of_message(spec: AppSpec, envelope: str) -> tuple[dict[str, Any] | None, str]:
    """Its key, and a warning. A message cannot be refused, so those that give no key share the template as theirs."""
    if not (spec.concurrency and parameters_in(spec)):
        return spec.concurrency, ""
    try:
        if (arguments := _arguments(envelope)) is not None:
            return concurrency_for(spec, arguments), ""
        fault = "Its arguments are not JSON."
    except Invalid as invalid:
        fault = str(invalid)
    return spec.concurrency, f"{fault} It shares the key {quote(spec.concurrency['key'])} with all such messages."


def _arguments(envelope: str) -> dict[str, Any] | None:
    """Only from JSON: to read any other format could run the sender's code."""
    try:
        parts = msgspec.json.decode(envelope, type=_Envelope)
        body = msgspec.json.decode(base64.b64decode(parts.body)) if parts.content_type == "application/json" else None
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    if isinstance(body, list):  # protocol 2
        body = dict(zip(("args", "kwargs"), body, strict=False))
    return {name: _unwrapped(body.get(name)) for name in ("args", "kwargs")} if isinstance(body, dict) else None


def _unwrapped(arguments: Any) -> Any:
    """kombu writes a UUID, a date or a decimal as an object with its type and value."""

    def plain(value: Any) -> Any:
        if not (isinstance(value, dict) and value.keys() == {"__type__", "__value__"}):
            return value
        inner = value["__value__"]
        if value["__type__"] == "uuid" and isinstance(inner, dict) and isinstance(digits := inner.get("hex"), str):
            return "-".join(digits[start:end] for start, end in ((0, 8), (8, 12), (12, 16), (16, 20), (20, 32)))
        return inner

    if isinstance(arguments, dict):
        return {name: plain(value) for name, value in arguments.items()}
    return list(map(plain, arguments)) if isinstance(arguments, list) else None
