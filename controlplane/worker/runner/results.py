"""Turns what a function returns into JSON, or says why that cannot be done."""

import json
import math
from typing import Any

from .errors import name_of

MAX_BYTES = 2**20


class InvalidResult(Exception):
    """The message completes "The function's result cannot be stored:"."""


def encode(result: object) -> str | None:
    if result is None:
        return None
    try:
        text = _JSON.encode(result)
    except RecursionError:
        raise InvalidResult("it is nested too deeply.") from None
    except (TypeError, ValueError) as error:
        raise InvalidResult(f"it is not JSON, since {_fault(result, 'result', ()) or error}.") from None
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise InvalidResult("it holds half of a surrogate pair, which is not text.") from None
    if size > MAX_BYTES:
        raise InvalidResult(f"it is too large: {size:,} bytes of JSON, and the limit is 1 MiB.")
    return text


def _is_numpy_number(value: Any) -> bool:
    return type(value).__module__ == "numpy" and getattr(value, "shape", None) == () and value.dtype.kind in "biuf"


def _plain(value: Any) -> Any:
    """A sum or a count from pandas looks like a number, and loses nothing by becoming one."""
    if not _is_numpy_number(value):
        raise TypeError
    return value.item()


def _fault(value: Any, path: str, parents: tuple[int, ...]) -> str:
    """The first part of the value that JSON cannot hold."""
    if isinstance(value, float) or _is_numpy_number(value):
        return "" if math.isfinite(value) else f"{path} is {value}"
    if value is None or isinstance(value, str | int):
        return ""
    if not isinstance(value, dict | list | tuple):
        return f"{path} is of type {name_of(type(value))}"
    if id(value) in parents:
        return f"{path} contains itself"
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        if not (key is None or isinstance(key, str | int | float)):
            return f"{path} has a key of type {name_of(type(key))}"
        if found := _fault(child, f"{path}[{key!r}]", (*parents, id(value))):
            return found
    return ""


_JSON = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain)
