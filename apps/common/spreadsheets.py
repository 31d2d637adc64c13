"""CSV in which users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable

UTF8_MARK = "\ufeff"  # tells Excel that the file is UTF-8

# Also after a separator that a spreadsheet in another language splits on.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def as_csv(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_as_text, row) for row in rows)
    return text.getvalue()


def _as_text(cell: object) -> object:
    return _FORMULA.sub(r"\1'", cell) if isinstance(cell, str) else cell
