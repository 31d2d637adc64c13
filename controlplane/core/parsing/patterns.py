"""Users' regular expressions. RE2 runs them in time linear in the output, so none can backtrack for ever."""

from functools import lru_cache
from hashlib import blake2b
from typing import Any

import re2

from controlplane.core.parsing import values
from controlplane.core.parsing.errors import BadValue, quote

IGNORE_CASE = "(?i)"
MAX_LENGTH = 1000
# At worst the time is also linear in the compiled size, which counted repeats such as .{900} blow up.
MAX_SIZE = 2000
_REMEMBERED = 50_000

_searched: dict[tuple[str, bytes], int] = {}


@lru_cache(maxsize=512)
def _compiled(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors, options.never_capture = False, True
    return re2.compile(f"(?m){pattern}".encode(), options)


def read_pattern(value: object) -> str:
    pattern = values.text(value)
    if not 1 <= len(pattern) <= MAX_LENGTH:
        raise BadValue(f"The pattern has {len(pattern):,} characters. Give 1 to {MAX_LENGTH:,}.")
    try:
        is_too_large = size(pattern) > MAX_SIZE
    except re2.error as error:
        cause = error.args[0].decode(errors="replace").replace("(?m)", "", 1)
        raise BadValue(
            f"{quote(pattern)} is not a pattern ({cause[:100]}). Use RE2's syntax, which has no look-around or "
            "back-references; a backslash makes a mark such as ( plain text."
        ) from None
    if is_too_large:
        raise BadValue(f"{quote(pattern)} is too complex. Use * or + in place of large counts such as {{500}}.")
    return pattern


def size(pattern: str) -> int:
    """What it compiles to, beyond its own text."""
    return max(0, int(_compiled(pattern).programsize) - len(pattern.encode()))


def occurs(pattern: str, output: bytes) -> bool:
    """^ and $ hold at the ends of each line, also of one that ends in CR LF."""
    return _position(pattern, output) >= 0


def _position(pattern: str, output: bytes) -> int:
    found = _compiled(pattern).search(output.replace(b"\r\n", b"\n"))
    return -1 if found is None else int(found.start())


def position_in_log(pattern: str, output: bytes) -> int:
    """With CR LF as one byte, or -1. It is remembered, since each policy edit and preview searches again."""
    if (found := _searched.get(key := (pattern, blake2b(output, digest_size=16).digest()))) is None:
        if len(_searched) >= _REMEMBERED:
            _searched.clear()
        found = _searched[key] = _position(pattern, output)
    return found
