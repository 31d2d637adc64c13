"""Items from CSV, or from a plain list of values."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from controlplane.cli import untyped
from controlplane.cli.columns import Columns
from controlplane.cli.decimals import tidy_numbers
from controlplane.core.parsing.errors import BadValue, quote

Rows = list[tuple[int, dict[str, Any]]]

_DELIMITERS = ",;\t|"
_TOP = 20  # the header is among this many lines with text
_COMMENT = re.compile(r"\s*#+(\s|$)")
_HINT = re.compile(r'"?sep=(.)"?', re.IGNORECASE)  # Excel's
_NAME = re.compile(r"[^\W\d_]+([ _-][^\W\d_]+){0,2}")
_CSV_QUOTES = re.compile(r'"[^"]*(?:"([,;\t])(?! )|$)')  # a quoted cell that is not the whole line
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)
_USUAL_HEADER = re.compile(
    r"((file|folder|dir|input)[ _-]?)?(file|name|path)s?|(url|id|input|item|value)s?", re.IGNORECASE
)
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


def read_table(lines: list[str], columns: Columns | None, warnings: list[str]) -> Rows:
    """Without `columns`, the first row is the header and all of it is kept."""
    top = list(islice(_with_text(lines), _TOP))
    hint = _HINT.fullmatch(top[0][1].rstrip(" ")) if top else None
    top = top[1:] if hint else top
    if not top:
        return []
    start, header = top[0]
    if columns and columns.takes_any:
        warnings += _check_argument_names(top)
    elif columns:
        start, header = max(top, key=lambda line: len(set(filter(None, map(columns.parameter, _cells(line[1]))))))
        if not any(map(columns.parameter, _cells(header))):
            _check_comments(lines[: start - 1], columns)
            name, listed = _sole_parameter(top, columns), _plain_list(lines, start, hint[1] if hint else None)
            warnings.append(f"It has no header, so each line is a value of {name}, from {quote(header)}.")
            rows: Rows = [(number, {name: value}) for number, value in listed]
            warnings += untyped.type_objects(rows, name) if columns.is_untyped(name) else ()
            return rows
        if title := [line for line in top if line[0] < start]:
            _check_title(title, start, header, columns)
            warnings.append(f"Line {start} is the header. What is above it is skipped, from {quote(title[0][1])}.")
    delimiter = hint[1] if hint else _delimiter(header)
    is_lone_number = columns and len(cells := _cells(header)) == 1 and columns.type_of(cells[0]) == "number"
    if is_lone_number and not any(line.rstrip().endswith(",") for line in lines):
        delimiter = "\t"  # one column is saved with no delimiter, so a comma is the decimal mark
    return _table(lines, start, delimiter, columns, warnings)


def _table(lines: list[str], start: int, delimiter: str, columns: Columns | None, warnings: list[str]) -> Rows:
    records = _records(lines, start, delimiter)
    _, names = next(records, (0, []))
    while names and not names[-1]:
        names.pop()
    try:
        kept = columns.select(names) if columns else set(filter(None, names))
    except BadValue as error:
        raise BadValue(f"Line {start}: {error}") from None
    named = Counter(untyped.split_type(name)[0] for name in names if name in kept)
    if repeated := [name for name, count in named.items() if count > 1]:
        raise BadValue(f"Line {start}: Two columns are named {repeated[0]}.")
    rows = []
    for number, row in records:
        if stray := next(filter(None, row[len(names) :]), ""):
            raise BadValue(
                f"Line {number}: {quote(stray)} is in no named column. "
                f"Name it in line {start}, or put a cell that holds {quote(delimiter)} in double quotes."
            )
        # An empty cell leaves the parameter at its default.
        rows.append((number, {name: cell for name, cell in zip(names, row, strict=False) if cell and name in kept}))
    if rows[1:] and (total := next(filter(_TOTAL.fullmatch, rows[-1][1].values()), None)):
        warnings.append(f"Line {rows[-1][0]} says {quote(total)}, and makes a task too. If it is a sum, remove it.")
    if columns:
        warnings += tidy_numbers(rows, {name: columns.type_of(name) for name in names}, delimiter)
        for name in (name for name in names if name in kept and columns.is_untyped(name)):
            warnings += (
                untyped.type_column(rows, name, delimiter) if columns.takes_any else untyped.type_objects(rows, name)
            )
    return rows


def _check_argument_names(top: list[tuple[int, str]]) -> Iterator[str]:
    """With no parameters to look for, the first row is the header. It must not be a title or a value."""
    (number, header), names = top[0], _argument_names(top[0][1])
    odd = [name for name in names if not name.isidentifier()]
    if odd == names:
        raise BadValue(
            f"Line {number}: {quote(header)} names no argument. The app declares no parameters, so the first row "
            "must name the function's arguments, as in source,width."
        )
    for below, line in top[1:2]:
        if not names[1:] and (others := _argument_names(line))[1:] and all(map(str.isidentifier, others)):
            raise BadValue(
                f"Line {number}: {quote(header)} seems to be a title, and line {below} the header. "
                "Remove the title, or if that line is one value, put it in double quotes."
            )
    if odd:
        yield f"Line {number}: {quote(odd[0])} is no name in Python, so only a function with **kwargs takes it."
    elif not names[1:]:
        yield f"Line {number} is the header, so each line below it is a value of {names[0]}."


def _argument_names(line: str) -> list[str]:
    return [untyped.split_type(cell)[0] for cell in _cells(line) if cell]


def _with_text(lines: list[str]) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(lines, start=1):
        if not line.lstrip().startswith("#") and any(_cells(line)):
            yield number, line.strip("\r\n")


def _delimiter(line: str) -> str:
    """No parameter's name holds a delimiter, so the header shows which one is in use."""
    return max(_DELIMITERS, key=_QUOTED.sub("", line).count)


def _cells(line: str) -> list[str]:
    line = line[: csv.field_size_limit()]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=_delimiter(line), skipinitialspace=True))]


def _check_title(title: list[tuple[int, str]], start: int, header: str, columns: Columns) -> None:
    """A plain list may happen to hold the parameter's name, and the values above that must not be lost."""
    if columns.sole and len(_cells(header)) == 1 and len(title) > 1 and title[-1][0] == start - 1:
        raise BadValue(
            f"Line {start}: {quote(header)} could be a header below a title, or a value in a list. "
            f"Put an empty line below a title, or the line {columns.sole} above a list."
        )


def _check_comments(lines: list[str], columns: Columns) -> None:
    """A header such as `#,file` must not turn its table into a plain list."""
    for number, line in enumerate(lines, start=1):
        if len(cells := _cells(line.lstrip("# "))) > 1 and any(map(columns.parameter, cells)):
            raise BadValue(f"Line {number}: {quote(line.strip())} is a comment. If it is the header, remove the #.")


def _sole_parameter(top: list[tuple[int, str]], columns: Columns) -> str:
    """For a file with no header, unless it seems to have a wrong one."""
    for number, line in top:
        if line.lstrip().startswith(('{"', "[{")):
            raise BadValue(f"Line {number} is JSON, but line {top[0][0]} is not. Remove that, or begin it with #.")
    header = _likely_header(top, columns)
    if columns.sole and not header:
        return columns.sole
    number, line = header or top[0]
    cause = f"{quote(line)} names no parameter. {columns.format_wanted()}"
    if header and (cell := next(filter(columns.near, _cells(line)), None)):
        cause = f'{quote(cell)} is not a parameter. Did you mean "{columns.near(cell)[0]}"?'
    advice = (
        f"If the line is a value, put the line {columns.sole} above it."
        if columns.sole
        else "A list with no header needs an app with exactly one required parameter that has no value yet."
    )
    raise BadValue(f"Line {number}: {cause} {advice}")


def _plain_list(lines: list[str], start: int, hinted: str | None) -> Iterator[tuple[int, str]]:
    """Each line is a value, unless quotes or Excel's hint show that it is CSV."""
    shown = (found[1] or "," for found in map(_CSV_QUOTES.match, lines) if found)
    if delimiter := hinted or next(shown, None):
        for number, row in _records(lines, start, delimiter):
            if any(row[1:]):
                raise BadValue(f"Line {number}: It has several columns. Name them in a header.")
            yield number, row[0]
        return
    for number, line in enumerate(map(str.strip, lines), start=1):
        if line and not _is_comment(line, number):
            quoted = _QUOTED.fullmatch(line)
            if value := quoted[1].replace('""', '"').strip() if quoted else line:
                yield number, value


def _likely_header(top: list[tuple[int, str]], columns: Columns) -> tuple[int, str] | None:
    """A first line, or the first below a gap, that is made of names and is unlike the lines below it."""
    below_gap = (position for position in range(1, len(top)) if top[position][0] > top[position - 1][0] + 1)
    for position in (0, *islice(below_gap, 1)):
        line = top[position][1]
        cells, below = _cells(line), [_cells(other) for _, other in top[position + 1 :]]
        names = [cell for cell in cells if _NAME.fullmatch(cell)]
        others = [cell for other in top if other != top[position] for cell in _cells(other[1])]
        if any(map(columns.near, names)) and not any(columns.near(cell) for cell in others if _NAME.fullmatch(cell)):
            return top[position]
        if _USUAL_HEADER.fullmatch(line.strip()) and others and not any(map(_NAME.fullmatch, others)):
            return top[position]
        is_table = len(cells) > 1 and ", " not in line and all(len(row) == len(cells) for row in below)
        if is_table and names == cells and not all(map(_NAME.fullmatch, others)):
            return top[position]
    return None


def _is_comment(line: str, number: int) -> bool:
    if not line.lstrip().startswith("#"):
        return False
    if not _COMMENT.match(line):
        raise BadValue(
            f"Line {number}: {quote(line.strip())} could be a comment or a row. "
            "Put a space after # for a comment, or the first cell in double quotes."
        )
    return True


def _records(lines: list[str], number: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """From this line on. Comments are looked for only between records, since a quoted cell may span lines."""
    rest = iter(lines[number - 1 :])
    reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
    while number <= len(lines):
        read_before = reader.line_num
        if _is_comment(lines[number - 1], number):
            next(rest)
            number += 1
            continue
        try:
            row = [cell.strip() for cell in next(reader)]
        except csv.Error as error:
            raise BadValue(f"Line {number}: {error}. Check its quotes.") from None
        if any(row):
            yield number, row
        number += reader.line_num - read_before
