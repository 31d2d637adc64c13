"""What the client commands share: their options, their connection and their output."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from controlplane.core.parsing import units, values
from controlplane.core.parsing.errors import FieldError, FieldErrors, Invalid

if TYPE_CHECKING:
    from mulligan import Client

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
JobId = Annotated[int, Argument(metavar="JOB", min=1)]
JobIds = Annotated[list[int], Argument(metavar="JOB...", min=1)]
Timeout = Annotated[str | None, Option(metavar="DURATION", help="Stop waiting after this, with exit code 5.")]

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_COLOURS = {
    **dict.fromkeys(("succeeded", "online", "open", "ok"), "green"),
    **dict.fromkeys(("backoff", "draining", "paused", "warning"), "yellow"),
    **dict.fromkeys(("failed", "lost", "error", "breaker open"), "red"),
    "running": "blue",
}


def connect() -> "Client":
    from mulligan import Client

    # Bytes that are not UTF-8 come as halves of surrogate pairs, which no request can carry.
    for error in values.unstorable(sys.argv[1:]):
        raise Invalid(FieldError(f"Argument {int(error.field) + 1}", "It is not UTF-8."))
    return Client(patience=1)


def seconds(timeout: str | None) -> float | None:
    errors = FieldErrors()
    with errors.at("--timeout"):
        found = None if timeout is None else units.duration(timeout)
    errors.raise_any()
    return found


def harmless(text: object) -> str:
    """Other people's text must not steer this terminal."""
    return _CONTROL.sub(" ", str(text))


def say(message: str) -> None:
    print(f"mulligan: {harmless(message)}", file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], if_empty: str = "") -> None:
    """Into a pipe, each row is one line."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(name, overflow="fold") for name in header), box=None, pad_edge=False)
    table.show_header = any(header)
    for row in rows:
        cells = ["" if cell is None else harmless(cell).replace("\n", " ") for cell in row]
        table.add_row(*(Text(cell, _COLOURS.get(cell, "")) for cell in cells))
    if not table.rows:
        print(if_empty, file=sys.stderr)
    elif sys.stdout.isatty():
        Console().print(table)
    else:
        with (console := Console(width=1_000_000)).capture() as captured:
            console.print(table)
        print(*(line.rstrip() for line in captured.get().splitlines()), sep="\n")


def span(start: str | None, end: str | None = None) -> str:
    if not start:
        return ""
    length = (datetime.fromisoformat(end) if end else datetime.now(UTC)) - datetime.fromisoformat(start)
    return units.format_duration(max(0, length.total_seconds()))


def local_time(moment: str | None) -> str:
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M:%S}" if moment else ""
