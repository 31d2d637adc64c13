"""Parameters from the command line, and sets of them from a file."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from controlplane.cli.files import text_of
from controlplane.core import values
from controlplane.core.faults import BadValue, Fault, Invalid, quote

Item = dict[str, Any]

_COMMENT = re.compile(r"\s*#+(\s|$)")
_JSON_COMMENT = re.compile(r"\s*(#|//)")


def read_pairs(pairs: Iterable[str], flag: str, example: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise Invalid(Fault(flag, f"{quote(pair)} has no value. Give NAME=VALUE, such as {example}."))
        if found.setdefault(name.strip(), value) != value:
            raise Invalid(Fault(flag, f"{quote(name)} is given twice. Keep one."))
    return found


def read_each(path: str) -> list[Item]:
    return [item for _, item in read_rows(path)]


def read_rows(path: str) -> list[tuple[int | None, Item]]:
    """JSON Lines, a JSON list, or CSV with the parameters' names in its first row. With each item's line."""
    with text_of(path) as text:
        lines = list(io.StringIO(text, newline=""))
        first = next((line.strip() for line in lines if line.strip() and not _JSON_COMMENT.match(line)), "")
        if first.startswith("["):
            return [(None, values.mapping(item)) for item in values.load_json(text.encode())]
        return list(_json_lines(lines) if first.startswith("{") else _table(lines, first))


def _json_lines(lines: list[str]) -> Iterator[tuple[int, Item]]:
    for number, line in enumerate(map(str.strip, lines), start=1):
        try:
            if line and not _JSON_COMMENT.match(line):
                yield number, values.mapping(values.load_json(line.encode()))
        except BadValue as error:
            raise BadValue(f"Line {number}: {str(error).replace('line 1, ', '')}") from None


def _table(lines: list[str], first: str) -> Iterator[tuple[int, Item]]:
    # No parameter's name holds a delimiter, so the header shows which one is in use.
    rows = _records(lines, max(",;\t|", key=first.count))
    if first.lower().startswith("sep="):  # Excel's hint
        next(rows)
    header_line, header = next(rows, (0, []))
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise BadValue(f"Line {header_line}: Two columns are named {repeated[0]}.")
    for number, row in rows:
        named = [*header, *[""] * len(row)]
        if stray := [cell for name, cell in zip(named, row, strict=False) if cell and not name]:
            raise BadValue(f"Line {number}: {quote(stray[0])} is in no named column. The first row must name them.")
        # An empty cell leaves the parameter at its default.
        yield number, {name: cell for name, cell in zip(header, row, strict=False) if cell}


def _records(lines: list[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Comments are looked for only between records, since a quoted cell may span lines."""
    rest, number, has_header = iter(lines), 1, False
    reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
    while number <= len(lines):
        line, read_before = lines[number - 1], reader.line_num
        if line.lstrip().startswith("#"):
            if has_header and not _COMMENT.match(line):
                raise BadValue(
                    f"Line {number}: {quote(line.strip())} could be a comment or a row. "
                    "Put a space after # for a comment, or the first cell in double quotes."
                )
            next(rest)
            number += 1
            continue
        try:
            row = [cell.strip() for cell in next(reader)]
        except csv.Error as error:
            raise BadValue(f"Line {number}: {error}. Check its quotes.") from None
        if any(row):
            has_header = True
            yield number, row
        number += reader.line_num - read_before
