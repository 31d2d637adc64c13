"""Turns a request's body into JSON, or names the part of it that JSON cannot hold."""

import json
from typing import Any


def encode(body: object) -> str:
    """Not httpx's own encoder, which raises on NaN. The server refuses that too, and names the field."""
    try:
        return json.dumps(body, default=_plain)
    except TypeError as error:
        raise TypeError(_fault(body, ()) or str(error)) from None


def _is_numpy_number(value: Any) -> bool:
    return type(value).__module__ == "numpy" and getattr(value, "shape", None) == () and value.dtype.kind in "biuf"


def _plain(value: Any) -> Any:
    """A cell or a sum from pandas looks like a number, and is taken as one in a function's result too."""
    if not _is_numpy_number(value):
        raise TypeError(f"A value of type {type(value).__name__} is not JSON.")
    return float(value) if value.dtype.kind == "f" else value.item()  # the item of a long double is one too


def _fault(value: Any, path: tuple[object, ...]) -> str:
    if value is None or isinstance(value, str | int | float) or _is_numpy_number(value):
        return ""
    where = ".".join(map(str, path)) or "body"
    if not isinstance(value, dict | list | tuple):
        return f"{where}: A value of type {type(value).__name__} is not JSON. Give text, a number, a list or a dict."
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        if not (key is None or isinstance(key, str | int | float)):
            return f"{where}: A key of type {type(key).__name__} is not JSON. Give text."
        if found := _fault(child, (*path, key)):
            return found
    return ""
