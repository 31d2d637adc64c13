"""Parameters from the command line, and sets of them from a file."""

import io
import re
from collections.abc import Iterable, Iterator
from typing import Any

from controlplane.cli.columns import Columns
from controlplane.cli.common import say
from controlplane.cli.files import text_of
from controlplane.cli.tables import read_table
from controlplane.cli.yaml_values import doubts, typed_params
from controlplane.core.parsing import values
from controlplane.core.parsing.errors import BadValue, FieldError, Invalid, quote

Item = dict[str, Any]

_JSON_COMMENT = re.compile(r"\s*(#|//)")
_MOST_NAMED = 10


def read_pairs(pairs: Iterable[str], flag: str, example: str, keeps_spaces: bool = False) -> dict[str, str]:
    """With `keeps_spaces`, the server may take a value as text, and so as it is."""
    found: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise Invalid(FieldError(flag, f"{quote(pair)} has no value. Give NAME=VALUE, such as {example}."))
        if found.setdefault(name.strip(), value) != value:
            raise Invalid(FieldError(flag, f"{quote(name)} is given twice. Keep one."))
        if keeps_spaces and value.startswith(" "):
            say(f"The value of {name.strip()} begins with a space. If that is not meant, leave out those around =.")
    return found


def read_each(path: str, columns: Columns | None = None) -> list[Item]:
    return [item for _, item in read_rows(path, columns)]


def read_rows(path: str, columns: Columns | None) -> list[tuple[int | None, Item]]:
    """JSON Lines, a JSON or YAML list, CSV or a plain list, with each item's line. What is left out is said."""
    rows: list[tuple[int | None, Item]]
    warnings: list[str] = []
    with text_of(path) as text:
        lines = list(io.StringIO(text, newline=""))
        first = next((line.strip() for line in lines if line.strip() and not _JSON_COMMENT.match(line)), "")
        if path.lower().endswith((".yaml", ".yml")) and first.startswith(("-", "[")):
            rows = list(_yaml_list(text, columns))
            warnings += [f"Line {line}: {doubt}" for line, item in rows for doubt in doubts(item)][:_MOST_NAMED]
        elif first.startswith("["):
            rows = list(_json_list(lines, columns))
        elif first.startswith("{") or (first.startswith('"') and path.endswith((".jsonl", ".ndjson"))):
            rows = list(_json_lines(lines, columns))
        else:
            rows = list(read_table(lines, columns, warnings))
    if columns and (ignored := [quote(name) if name else "a column with no name" for name in columns.ignored]):
        more = f" and {len(ignored) - _MOST_NAMED:,} more" if ignored[_MOST_NAMED:] else ""
        warnings.append(f"Ignored, as the app has no such parameter: {', '.join(ignored[:_MOST_NAMED])}{more}.")
    for warning in warnings:
        say(f"{path}: {warning}")
    return rows


def _yaml_list(text: str, columns: Columns | None) -> Iterator[tuple[int, Item]]:
    from controlplane.cli.documents import Document

    document = Document(text, of_items=True)
    for position, entry in enumerate(document.content):
        line = document.locate(str(position))[0]
        try:
            yield line, typed_params(_item(entry, columns), columns)
        except BadValue as error:
            raise BadValue(f"Line {line}: {error}") from None


def _json_list(lines: list[str], columns: Columns | None) -> Iterator[tuple[None, Item]]:
    text = "".join("\n" if _JSON_COMMENT.match(line) else line for line in lines)
    for number, entry in enumerate(values.load_json(text.encode()), start=1):
        try:
            yield None, _item(entry, columns)
        except BadValue as error:
            raise BadValue(f"Item {number}: {error}") from None


def _json_lines(lines: list[str], columns: Columns | None) -> Iterator[tuple[int, Item]]:
    for number, record in _json_records(lines):
        try:
            yield number, _item(values.load_json(record.encode()), columns)
        except BadValue as error:
            raise BadValue(f"Line {number}: {str(error).replace('line 1, ', '')}") from None


def _json_records(lines: list[str]) -> Iterator[tuple[int, str]]:
    """A line each, or an object that is indented over several, as jq prints it."""
    numbered = ((number, line.rstrip()) for number, line in enumerate(lines, start=1) if not _JSON_COMMENT.match(line))
    for number, line in numbered:
        record = [line]
        while line == "{" and record[-1] != "}" and (following := next(numbered, None)):
            record.append(following[1])
        if line:
            yield number, " ".join(record).strip()


def _item(entry: object, columns: Columns | None) -> Item:
    if columns and columns.sole and not isinstance(entry, dict):
        return {columns.sole: entry}
    item = values.mapping(entry)
    if columns and columns.takes_any:
        return item
    kept = columns.select(item) if columns else item.keys()
    # null is how JSON writes an empty cell, but for an object it is a value.
    return {
        name: value
        for name, value in item.items()
        if name in kept and (value is not None or (columns and columns.is_untyped(name)))
    }
