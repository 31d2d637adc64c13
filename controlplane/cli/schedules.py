"""`mulligan schedules`."""

from contextlib import nullcontext
from typing import Annotated

import typer
from typer import Argument, Option

from controlplane.cli.common import (
    AsJson,
    CancelOnInterrupt,
    Timeout,
    Wait,
    connect,
    local_time,
    print_json,
    print_table,
    say,
    time_to_wait,
)

app = typer.Typer(help="List schedules, or run one now.")


@app.callback(invoke_without_command=True)
def list_schedules(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand:
        return
    found = list(connect().schedules())
    if as_json:
        print_json(found)
        return
    rows = [
        (
            each["name"],
            f"workflow {workflow['name']}" if (workflow := each.get("workflow")) else f"app {each['job']['app']}",
            f"{each['in_words']}, in {each['timezone']}",
            local_time(each["next_at"]) if each["enabled"] else "paused",
            each["last_note"],
        )
        for each in found
    ]
    header = ("SCHEDULE", "STARTS", "WHEN", "NEXT", "LAST TIME")
    print_table(header, rows, "There are no schedules. Make one with `mulligan apply`.")
    for each in found:
        for warning in each.get("warnings", ()):  # an older server gives none
            say(f"{each['name']}: {warning}")


@app.command()
def run(
    name: Annotated[str, Argument(metavar="NAME")],
    at: Annotated[
        str | None, Option(metavar="TIME", help="A past date or time, in the schedule's zone unless it says.")
    ] = None,
    overlap: Annotated[
        str | None, Option(metavar="skip|allow|replace", help="If earlier work is unfinished; skip refuses.")
    ] = None,
    idempotency_key: Annotated[str | None, Option(metavar="KEY", help="A repeat with it starts nothing more.")] = None,
    wait: Wait = False,
    timeout: Timeout = None,
    cancel_on_interrupt: CancelOnInterrupt = False,
    as_json: AsJson = False,
) -> None:
    """Start its job or workflow now, also while it is paused, and print the id of that job or run."""
    from controlplane.cli.follow import cancelling_on_interrupt, wait_for
    from controlplane.cli.follow_run import tell_end, wait_for_run

    patience, client = time_to_wait(wait, timeout, cancel_on_interrupt), connect()
    started = client.run_schedule(name, at=at, overlap=overlap, idempotency_key=idempotency_key)
    noun, made = ("run", started["run"]) if started["run"] else ("job", started["job"] or 0)
    say(f"{noun} {made}, for {started['scheduled_at']}: {client.api.url}/{noun}s/{made}/")
    if as_json:
        print_json(started)
    else:
        print(made, flush=True)
    if not wait:
        return
    client.api.patience = 10  # a restart may begin before the first look
    if started["run"]:
        tell_end(ended := wait_for_run(client, made, patience, cancel_on_interrupt), as_json)
        raise typer.Exit(int(ended["state"] != "succeeded"))
    with cancelling_on_interrupt(client, made) if cancel_on_interrupt else nullcontext():
        raise typer.Exit(int(wait_for(client, made, patience)["state"] != "succeeded"))
