"""Readers for plain values. Each takes JSON's own type or text as people type it."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from controlplane.core.parsing.errors import BadValue, FieldError, quote, suggest

MAX_NESTING = 32

_TOO_DEEP = f"The data is nested more than {MAX_NESTING} levels deep."
_INTEGER = re.compile(r"[+-]?[0-9]{1,30}")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?", re.IGNORECASE)
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def is_numeral(text: str) -> bool:
    return len(text) < 100 and bool(_NUMBER.fullmatch(text.strip()))


def number(value: object, least: float | None = None, most: float | None = None) -> float:
    """A finite number; a whole one comes back as an int, so that it reads back as it was given."""
    found = value
    if isinstance(value, str) and is_numeral(value):
        found = int(value) if _INTEGER.fullmatch(value.strip()) else float(value)
    if isinstance(found, bool) or not isinstance(found, int | float):
        has_comma = isinstance(value, str) and is_numeral(value.replace(",", ""))
        raise BadValue(f"{quote(value)} is not a number." + " Use no comma: write 1000, or 0.5." * has_comma)
    if isinstance(found, float) and not math.isfinite(found):
        raise BadValue(f"{quote(value)} is not a finite number.")
    if least is not None and found < least:
        raise BadValue(f"{quote(value)} is too small. Give {least:,} or more.")
    if most is not None and found > most:
        raise BadValue(f"{quote(value)} is too large. Give {most:,} or less.")
    return int(found) if abs(found) < 2**53 and found == int(found) else found


def integer(value: object, least: float | None = None, most: float | None = None) -> int:
    found = number(value, least, most)
    if not isinstance(found, int):
        raise BadValue(f"{quote(value)} is not a whole number.")
    return found


def boolean(value: object) -> bool:
    found = _BOOLEANS.get(value.strip().lower()) if isinstance(value, str) else value
    if not isinstance(found, bool):
        raise BadValue(f"{quote(value)} is not true or false.")
    return found


def text(value: object) -> str:
    # An integer has one spelling. 1.10 and true have several, so they must be quoted.
    if isinstance(value, int) and not isinstance(value, bool):
        return str(value)
    if not isinstance(value, str):
        raise BadValue(f"{quote(value)} is not text. Give a string in quotes.")
    if _UNSTORABLE.search(value):
        raise BadValue("The text holds a NUL or half of a surrogate pair, which cannot be stored.")
    return value


def choice(value: object, choices: Sequence[str]) -> str:
    found = text(value)
    if found in choices:
        return found
    loose = [option for option in choices if option.lower() == found.strip().lower()]
    if len(loose) != 1:
        raise BadValue(f"{quote(value)} is not a choice.{suggest(found, choices)}")
    return loose[0]


def mapping(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise BadValue(f"{quote(value)} is not an object of names and values.")
    return value


def sequence(value: object) -> list[Any]:
    if not isinstance(value, list):
        raise BadValue(f"{quote(value)} is not a list.")
    return value


def same(one: object, other: object) -> bool:
    """Whether two JSON values are equal. To Python, true and 1 are."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(value, other[name]) for name, value in one.items())
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    if {type(one), type(other)} == {int, float}:  # PostgreSQL gives 1e30 back as an integer, which no float equals
        return Decimal(repr(one)) == Decimal(repr(other))
    return one == other and isinstance(one, bool) == isinstance(other, bool)


def storable(value: str) -> str:
    """`value` with what PostgreSQL refuses replaced, for text that cannot be sent back to its author."""
    return _UNSTORABLE.sub("\ufffd", value)


def load_json(content: bytes) -> Any:
    """JSON in UTF-8, -16 or -32. NaN is let through, so that `unstorable` can name its field."""
    try:
        value = json.loads(content, object_pairs_hook=_without_repeats)
    except RecursionError:
        raise BadValue(_TOO_DEEP) from None
    except json.JSONDecodeError as error:
        raise BadValue(f"Not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}.") from None
    except UnicodeDecodeError as error:
        raise BadValue(f"Not valid JSON: byte {error.start} is not {error.encoding.upper()}.") from None
    except BadValue:
        raise
    except ValueError:
        raise BadValue("Not valid JSON: a number has too many digits.") from None
    check_nesting(value)
    return value


def check_nesting(value: object) -> None:
    if _deeper_than(MAX_NESTING, value):
        raise BadValue(_TOO_DEEP)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        [(repeated, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise BadValue(f"The JSON gives {quote(repeated)} twice in one object. Keep one.")
    return found


def _deeper_than(allowed: int, value: object) -> bool:
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return allowed == 0 or any(_deeper_than(allowed - 1, child) for child in children)


def unstorable(value: object, field: str = "") -> Iterator[FieldError]:
    """The places in a JSON value that PostgreSQL would refuse."""
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            place = storable(f"{field}.{key}" if field else str(key))
            yield from unstorable(key, place)
            yield from unstorable(child, place)
    elif isinstance(value, str | float):
        try:
            text(value) if isinstance(value, str) else number(value)
        except BadValue as error:
            yield FieldError(field, str(error))
