"""Parameters from the command line, and sets of them from a file."""

import csv
import io
import json
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from controlplane.core import values
from controlplane.core.faults import BadValue, Fault, Invalid, quote

_MOST_BYTES = 10 * 2**20


def read_pairs(pairs: Iterable[str], flag: str, example: str) -> dict[str, str]:
    found = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise Invalid(Fault(flag, f"{quote(pair)} has no value. Give NAME=VALUE, such as {example}."))
        found[name.strip()] = value
    return found


def read_each(path: str) -> list[dict[str, Any]]:
    """JSON Lines, a JSON list, or CSV with the parameters' names in its first row. "-" is standard input."""
    try:
        with sys.stdin.buffer if path == "-" else Path(path).open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise BadValue("It is larger than 10 MiB. Split it.")
        text = content.decode(json.detect_encoding(content))
        if text.lstrip().startswith("["):
            return [values.mapping(item) for item in values.load_json(content)]
        return _json_lines(text) if text.lstrip().startswith("{") else _table(text)
    except OSError as error:
        raise Invalid(Fault(path, f"It cannot be read: {error.strerror}.")) from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Invalid(Fault(path, f"Line {line} is not UTF-8. Save the file as UTF-8.")) from None
    except (BadValue, csv.Error) as error:
        raise Invalid(Fault(path, str(error))) from None


def _json_lines(text: str) -> list[dict[str, Any]]:
    items = []
    for number, line in enumerate(io.StringIO(text, newline=None), start=1):
        try:
            items += [values.mapping(values.load_json(line.strip().encode()))] if line.strip() else []
        except BadValue as error:
            raise BadValue(f"Line {number}: {str(error).replace('line 1, ', '')}") from None
    return items


def _table(text: str) -> list[dict[str, Any]]:
    lines = list(io.StringIO(text, newline=""))
    # No parameter's name holds a delimiter, so the header shows which one is in use.
    header_line = next((line for line in lines if line.strip()), "")
    reader = csv.reader(lines, delimiter=max(",;\t|", key=header_line.count), skipinitialspace=True, strict=True)
    rows = [(reader.line_num, row) for row in reader if any(cell.strip() for cell in row)]
    rows = rows[1:] if header_line.lower().startswith("sep=") else rows  # Excel's hint
    header = [name.strip() for name in rows[0][1]] if rows else []
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise BadValue(f"Two columns are named {repeated[0]}.")
    items = []
    for number, row in rows[1:]:
        named = [*header, *[""] * len(row)]
        if stray := [cell for name, cell in zip(named, row, strict=False) if cell.strip() and not name]:
            raise BadValue(f"Line {number}: {quote(stray[0])} is in no named column. The first row must name them.")
        # An empty cell leaves the parameter at its default.
        items.append({name: cell.strip() for name, cell in zip(header, row, strict=False) if cell.strip()})
    return items
