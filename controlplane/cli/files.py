"""Reading a file that a person wrote, and pointing at its lines."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from controlplane.core.parsing.errors import BadValue, FieldError, Invalid
from mulligan import Refused

MOST_BYTES = 10 * 2**20
_MOST_ERRORS = 20
_FENCED = re.compile(r"(\s*+)```[^\r\n]*+(.*[\r\n]) *```\s*", re.DOTALL)


@contextmanager
def text_of(path: str) -> Iterator[str]:
    """ "-" is standard input. What the block refuses is reported under the file's name."""
    try:
        with sys.stdin.buffer if path == "-" else Path(path).open("rb") as file:
            content = file.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES:
            raise BadValue("It is larger than 10 MiB. Split it.")
        text = content.decode(json.detect_encoding(content))
        # Text that was copied from Markdown. Its lines keep their numbers.
        yield fenced[1] + fenced[2] if (fenced := _FENCED.fullmatch(text)) else text
    except OSError as error:
        raise Invalid(FieldError(path, f"It cannot be read: {error.strerror}.")) from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Invalid(FieldError(path, f"Line {line} is not UTF-8. Save the file as UTF-8.")) from None
    except BadValue as error:
        raise Invalid(FieldError(path, str(error))) from None


@contextmanager
def pointing_into(path: str, locate: Callable[[str], tuple[int, str] | None]) -> Iterator[None]:
    """Put the file's name and line before each error that the server finds. `locate` gives a field's line and name."""
    try:
        yield
    except Refused as refusal:
        lines = []
        for error in refusal.errors:
            place = locate(error["attr"] or "")
            cause = error["detail"].removeprefix(f"{error['attr']}: ")
            lines.append(
                f"{path}: Line {place[0]}: {place[1] and place[1] + ': '}{cause}" if place else error["detail"]
            )
        more = [f"... and {len(lines) - _MOST_ERRORS:,} more."] if lines[_MOST_ERRORS:] else []
        message = "\n".join(lines[:_MOST_ERRORS] + more) if refusal.status == 400 else str(refusal)
        raise Refused(refusal.status, message) from None
