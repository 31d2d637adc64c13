"""`mulligan bulk`: one action on all the jobs that a search finds."""

import sys
from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated, Any, cast

import typer
from typer import Argument, Option

from controlplane.cli.common import AsJson, connect, harmless, print_json, say, say_warnings
from controlplane.core.parsing.errors import FieldError, Invalid
from controlplane.core.parsing.units import format_count

app = typer.Typer()


class Verb(StrEnum):
    CANCEL = "cancel"
    RETRY = "retry"
    RUN_NOW = "run-now"
    USE_LATEST = "use-latest"


@app.command()
def bulk(
    action: Verb,
    search: Annotated[list[str], Argument(metavar="SEARCH...", help="As on the Jobs page: queue:etl state:failed")],
    latest: Annotated[bool, Option("--latest", help="Retry with the latest version of the app.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
    as_json: AsJson = False,
) -> None:
    """Count the jobs that a search finds, ask, and act on just those."""
    client, verb, query = connect(), cast(Any, action.value), " ".join(search)
    found = client.preview_bulk_action(verb, latest=latest, q=query)
    say_warnings(found)
    if found["left_alone"]:
        say(f"It does not apply to {_format(found['left_alone'])}.")
    if found["count"] and not yes:
        counted = f"{format_count(found['count'], 'job')} ({_format(found['states'])})"
        if not sys.stdin.isatty():
            raise Invalid(FieldError("--yes", f"It would reach {counted}. With no terminal to ask in, give --yes."))
        if not typer.confirm(f"{action.capitalize()}: {counted}?", err=True):
            raise typer.Exit(1)
    started = client.bulk_action(verb, latest=latest, selection=found["selection"], q=query)
    done = client.wait_for_bulk_action(started["id"])
    print_json(done) if as_json else print(harmless(done["summary"]))


def _format(states: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {state}" for state, count in states.items())
