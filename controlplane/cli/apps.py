"""The commands for apps and their versions."""

import shlex
from itertools import islice
from typing import Annotated

import typer
from typer import Argument, Option

from controlplane.cli import stats
from controlplane.cli.common import AsJson, connect, harmless, local_time, print_json, print_table, say_warnings
from controlplane.core.commands.app_changes import Change

app = typer.Typer(help="List apps, show the figures of one, or show and restore its versions.")

_App = Annotated[str, Argument(metavar="APP")]


@app.callback(invoke_without_command=True)
def list_apps(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand:
        return None
    found = list(connect().api.each("apps/"))
    if as_json:
        return print_json(found)
    rows = [
        (
            each["name"] + " (archived)" * each["archived"],
            *(each.get("version"), local_time(each["updated_at"]), each["queue"]),
            shlex.join(each["command"]) or each["function"] or each["celery_task"] or each["django_task"],
        )
        for each in found
    ]
    return print_table(("APP", "VERSION", "CHANGED", "QUEUE", "RUNS"), rows, "There is no app yet.")


@app.command("stats")
def app_stats(
    name: _App, window: stats.Window = None, since: stats.Time = None, until: stats.Time = None, as_json: AsJson = False
) -> None:
    """Show its depth, waits, attempts and run times over time."""
    stats.show(connect().app_stats, name, as_json, window=window, since=since, until=until)


@app.command()
def versions(name: _App, limit: Annotated[int, Option(min=1)] = 20, as_json: AsJson = False) -> None:
    """Show who changed what, newest first."""
    found = list(islice(connect().app_versions(name), limit))
    if as_json:
        return print_json(found)
    for version in found:
        origin = f", restored from version {version['restored_from']}" if version["restored_from"] else ""
        when = local_time(version["created_at"])
        print(harmless(f"Version {version['number']}, by {version['author']} at {when}{origin}"))
        for change in version["changes"]:
            for sign, line in Change(change["field"], change["before"], change["after"]).lines:
                print(harmless(f"  {sign} {line}").replace("\n", "\n    "))
    return None


@app.command()
def restore(name: _App, version: Annotated[int, Argument(metavar="VERSION", min=1)], as_json: AsJson = False) -> None:
    """Make a new version that is like an earlier one."""
    restored = connect().restore_app(name, version)
    if as_json:
        return print_json(restored)
    say_warnings(restored)
    return print(f"App {name} is at version {restored['version']}, which is like version {version}.")
