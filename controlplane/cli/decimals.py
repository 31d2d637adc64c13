"""Numbers as spreadsheets save them: with a decimal comma, or with their thousands apart."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from controlplane.core.parsing.errors import BadValue, quote

_DIGITS = r"[+-]?([0-9]*|[1-9][0-9]{{0,2}}([{separator}'\s][0-9]{{3}})+)({mark}[0-9]+)?([eE][+-]?[0-9]+)?"
_FORMS = {
    ",": re.compile(_DIGITS.format(separator=".", mark=",")),
    ".": re.compile(_DIGITS.format(separator=",", mark=r"\.")),
}


def tidy_numbers(rows: Sequence[tuple[int, dict[str, Any]]], types: Mapping[str, str], delimiter: str) -> Iterator[str]:
    """Rewrite 1.234,5 as 1234.5 in the columns of numbers, and yield warnings. Other cells settle what 1,250 means."""
    numeric = [name for name, kind in types.items() if kind in ("number", "integer")]
    cells = [(line, row, name, _readings(row[name])) for line, row in rows for name in numeric if name in row]
    marks = {mark for *_, readings in cells if len(readings) == 1 for mark in readings}
    should_warn = delimiter == ";" and "." not in marks
    for line, row, name, readings in cells:
        cell = row[name]
        if len(set(readings.values())) < 2:
            row[name] = next(iter(readings.values()), cell)
            continue
        mark, other = (",", ".") if "," in cell else (".", ",")
        decimal, whole = readings[mark], readings[other]
        doubt = f"Line {line}: {name}: {quote(cell)} could be {whole} or {float(decimal):g}."
        if types[name] == "integer" and not (cell.endswith(".000") and other not in marks):
            raise BadValue(f"{doubt} Write a whole number in digits alone, such as {whole}.")
        if other in marks or (mark == "," and mark not in marks):
            raise BadValue(f"{doubt} Write {whole} or {cell}0.")
        row[name] = decimal
        if should_warn and mark == ".":
            should_warn = False
            yield f"{doubt} The point is read as a decimal mark."


def _readings(cell: str) -> dict[str, str]:
    """The number that it is under each decimal mark that fits; none if it is only digits."""
    if cell.isdigit():
        return {}
    cell = cell.replace("\N{MINUS SIGN}", "-")
    return {
        mark: re.sub(rf"[^0-9eE+{mark}-]", "", cell).replace(",", ".")
        for mark, form in _FORMS.items()
        if form.fullmatch(cell)
    }
