"""Text for a parameter whose type does not say how to read it: an `object`, or any of a function that declares none.

Text becomes another JSON value only if nothing of it is lost, so 01234 and 1.10 stay as they are.
"""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from controlplane.core.commands.parameters import in_full
from controlplane.core.parsing import values
from controlplane.core.parsing.errors import BadValue, quote

STATED_TYPES = ("text", "number", "json")

# As JSON, Python and spreadsheets spell them. As text, "False" would be true.
_WORDS = (
    {"null": None} | dict.fromkeys(("true", "True", "TRUE"), True) | dict.fromkeys(("false", "False", "FALSE"), False)
)
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_SCIENTIFIC = re.compile(r"-?[1-9](\.[0-9]{1,16})?[eE][-+][0-9]{1,3}")  # without its sign, 1e5 could be part of a hash
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")  # where a spreadsheet saves with semicolons
_NUMBER_LIKE = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?")


def split_type(name: str) -> tuple[str, str]:
    """From `zip:text`, the name and the type that it states, if any."""
    head, colon, stated = name.rpartition(":")
    return (head.strip(), stated.strip().lower()) if colon and stated.strip().lower() in STATED_TYPES else (name, "")


def read_stated(stated: str, text: str) -> Any:
    if stated == "number":
        return values.number(text)
    return _json(text) if stated == "json" else text


def scalar(text: str) -> Any:
    """A number, a boolean or null, or else the text itself."""
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    if values.is_numeral(text) and math.isfinite(number := float(text)):
        is_exact = text in (repr(number), in_full(number)) or (number and _SCIENTIFIC.fullmatch(text))
        return number if is_exact else text
    return text


def read(text: str) -> Any:
    """Raises if it begins as JSON does, but is none: a shell has probably removed its quotes."""
    return _json(text) if text.lstrip().startswith(("{", "[", '"')) else scalar(text)


def seems_typed(text: str) -> bool:
    """Whether text that `read` leaves as it is may have been meant as something else."""
    return text == "None" or bool(_NUMBER_LIKE.fullmatch(text))


def _json(text: str) -> Any:
    found = values.load_json(values.text(text).encode())
    if error := next(values.unstorable(found), None):
        raise BadValue(str(error))
    return found


def type_objects(rows: Sequence[tuple[int, dict[str, Any]]], name: str) -> Iterator[str]:
    """Read each cell of an `object` parameter by itself, and yield a warning."""
    doubtful = None
    for line, row in rows:
        if (cell := row.get(name)) is None:
            continue
        try:
            row[name] = read(cell)
        except BadValue as error:
            raise BadValue(
                f"Line {line}: {name}: {_in_cell(error)} If it is text, write it as a JSON string."
            ) from None
        if not doubtful and row[name] == cell and seems_typed(cell):
            doubtful = f"Line {line}: {name}: {quote(cell)} is passed as text, since JSON does not spell a value so."
    yield from filter(None, [doubtful])


def type_column(rows: Sequence[tuple[int, dict[str, Any]]], header: str, delimiter: str) -> Iterator[str]:
    """Read a column of a function without parameters, and yield a warning. If one cell is text, all are."""
    name, stated = split_type(header)
    cells = [(line, row, row.pop(header)) for line, row in rows if header in row]
    texts = []
    for line, row, cell in cells:
        if stated:
            try:
                row[name] = read_stated(stated, cell)
            except BadValue as error:
                raise BadValue(f"Line {line}: {name}: {_in_cell(error)}") from None
            continue
        row[name] = cell
        with suppress(BadValue):
            row[name] = read(cell)
        if row[name] == cell:
            texts.append((line, cell))
    if not texts:
        pointed = [(line, cell) for line, _, cell in cells if "." in cell]
        if delimiter == ";" and not stated and pointed and all(_THOUSANDS.fullmatch(cell) for _, cell in pointed):
            line, cell = pointed[0]
            whole = cell.replace(".", "")
            yield f"Line {line}: {name}: {quote(cell)} could be {whole}. The point is read as a decimal mark."
        return
    for _, row, cell in cells:
        row[name] = cell
    if len(texts) < len(cells) or all(seems_typed(cell) for _, cell in texts):
        line, cell = texts[0]
        yield (
            f"Column {name} is passed as text, because line {line} has {quote(cell)}. "
            f"To choose, name it {name}:text, {name}:number or {name}:json."
        )


def _in_cell(error: BadValue) -> str:
    return str(error).replace("line 1, column", "character")
