"""The command that reports usage."""

import sys
from typing import Annotated

import typer
from typer import Option

from controlplane.cli.common import AsJson, connect, print_json, print_table, say_warnings
from controlplane.cli.stats import Time
from controlplane.core.parsing.units import format_hours

app = typer.Typer()

_TIMES = ("run_seconds", "cpu_seconds", "lost_seconds")


@app.command()
def usage(
    by: Annotated[str, Option(help="Any of queue, app and user, with commas between.")] = "queue,app,user",
    window: Annotated[str | None, Option(metavar="DURATION", help="How far back; by default 30d.")] = None,
    since: Time = None,
    until: Time = None,
    queue: Annotated[str | None, Option(help="With the queues below it.")] = None,
    app: str | None = None,
    user: str | None = None,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV, with times in seconds.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show run time, CPU time and the time lost to failed attempts."""
    given = {"by": by, "window": window, "since": since, "until": until, "queue": queue, "app": app, "user": user}
    client, query = connect(), {name: value for name, value in given.items() if value}
    if as_csv:
        sys.stdout.buffer.write(client.api.request("GET", "usage/csv/", params=query).content)
        return None
    say_warnings(found := client.usage(**query))
    if as_json:
        return print_json(found)
    names = [name for name in ("queue", "app", "user") if any(name in row for row in found["results"][:1])]
    rows = [
        [*(row[name] for name in names), *(format_hours(row[time]) for time in _TIMES)]
        + [f"{row[count]:,}" for count in ("attempts", "failed_attempts")]
        for row in found["results"]
    ]
    header = (*map(str.upper, names), "RUN TIME", "CPU TIME", "LOST", "ATTEMPTS", "FAILED")
    return print_table(header, rows, "Nothing has run in this time.")
