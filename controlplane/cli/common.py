"""What the client commands share: their options, their connection and their output."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from typer import Argument, Option

from controlplane.core.parsing import units, values
from controlplane.core.parsing.errors import FieldError, FieldErrors, Invalid
from mulligan import Refused

if TYPE_CHECKING:
    from mulligan import Client

Done = TypeVar("Done")

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
JobId = Annotated[int, Argument(metavar="JOB", min=1)]
JobIds = Annotated[list[int], Argument(metavar="JOB...", min=1)]
Timeout = Annotated[str | None, Option(metavar="DURATION", help="Stop waiting after this, with exit code 5.")]
Wait = Annotated[bool, Option("--wait", help="Show progress, and exit with 1 unless it succeeds.")]
CancelOnInterrupt = Annotated[bool, Option("--cancel-on-interrupt", help="Ctrl-C or SIGTERM cancels it.")]
Filter = Annotated[list[str] | None, Option(help="May be repeated, for alternatives.")]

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


def time_to_wait(wait: bool, timeout: str | None, cancel_on_interrupt: bool) -> float | None:
    if not wait and (timeout or cancel_on_interrupt):
        raise Invalid(FieldError("--timeout" if timeout else "--cancel-on-interrupt", "It needs --wait."))
    return seconds(timeout)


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


def say_warnings(answer: Mapping[str, Any]) -> None:
    for warning in answer.get("warnings", ()):
        say(warning)


def span(start: str | None, end: str | None = None) -> str:
    if not start:
        return ""
    length = (datetime.fromisoformat(end) if end else datetime.now(UTC)) - datetime.fromisoformat(start)
    return units.format_duration(max(0, length.total_seconds()))


def local_time(moment: str | None) -> str:
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M:%S}" if moment else ""


def act_on_each(action: Callable[[int], Done], ids: list[int], as_json: bool, tell: Callable[[Done], None]) -> None:
    """One that is refused does not keep the others from it."""
    done, refusals = [], []
    for each in ids:
        try:
            done.append(action(each))
        except Refused as refusal:
            refusals.append(refusal)
    if not as_json:
        for answer in done:
            tell(answer)
    elif done:
        print_json(done if ids[1:] else done[0])
    if refusals:
        raise Refused(refusals[0].status, "\n".join(dict.fromkeys(map(str, refusals))))
