"""`mulligan workflow`."""

import json
import time
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from controlplane.cli.arguments import describe_workflow, read_params
from controlplane.cli.columns import columns_of
from controlplane.cli.common import (
    AsJson,
    CancelOnInterrupt,
    Filter,
    Timeout,
    Wait,
    act_on_each,
    connect,
    harmless,
    local_time,
    print_json,
    print_table,
    say,
    say_warnings,
    seconds,
    span,
    time_to_wait,
)
from mulligan.types import Run

if TYPE_CHECKING:
    from mulligan import Client

app = typer.Typer(help="List and run workflows, and follow, cancel or retry their runs.")

_Name = Annotated[str, Argument(metavar="NAME")]
_RunId = Annotated[int, Argument(metavar="RUN", min=1)]
_RunIds = Annotated[list[int], Argument(metavar="RUN...", min=1)]


@app.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context, as_json: AsJson = False) -> None:
    if not context.invoked_subcommand:
        list_workflows(as_json)


@app.command("list")
def list_workflows(as_json: AsJson = False) -> None:
    """List workflows."""
    found = list(connect().workflows())
    if as_json:
        return print_json(found)
    rows = [(each["name"], len(each["steps"]), ", ".join(each["parameters"]), each["description"]) for each in found]
    header = ("WORKFLOW", "STEPS", "PARAMETERS", "DESCRIPTION")
    return print_table(header, rows, "There are no workflows. Make one with `mulligan apply`.")


@app.command()
def run(
    name: _Name,
    params: Annotated[list[str] | None, Argument(metavar="[NAME=VALUE]...")] = None,
    idempotency_key: Annotated[str | None, Option(metavar="KEY", help="A repeat with it gives the same run.")] = None,
    wait: Wait = False,
    timeout: Timeout = None,
    cancel_on_interrupt: CancelOnInterrupt = False,
    as_json: AsJson = False,
) -> None:
    """Start a run, and print its id."""
    patience, client = time_to_wait(wait, timeout, cancel_on_interrupt), connect()
    given = read_params(params or (), "", lambda: columns_of(describe_workflow(client, name)))
    started = client.run_workflow(name, given, idempotency_key=idempotency_key)
    say(f"run {started['id']}: {client.api.url}/runs/{started['id']}/")
    if not as_json:
        print(started["id"], flush=True)
    if wait:
        _follow(client, started, patience, cancel_on_interrupt, as_json)
    elif as_json:
        print_json(started)


def _follow(client: "Client", found: Run, timeout: float | None, cancel_on_interrupt: bool, as_json: bool) -> None:
    from controlplane.cli.follow_run import tell_end, wait_for_run

    client.api.patience = 10  # a restart may begin before the first look
    done = [step["name"] for step in found["steps"] if step["state"] == "succeeded"]  # a retry does not run these
    try:
        tell_end(found := wait_for_run(client, found["id"], timeout, cancel_on_interrupt, done), as_json)
    finally:
        if as_json:
            print_json(found)
    raise typer.Exit(int(found["state"] != "succeeded"))


@app.command()
def runs(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="Only this workflow's.")] = None,
    state: Filter = None,
    schedule: Filter = None,
    limit: Annotated[int, Option(min=1)] = 20,
    as_json: AsJson = False,
) -> None:
    """List runs, newest first."""
    matching = connect().runs(workflow=name, state=state, schedule=schedule, page_size=min(limit, 1000))
    found = list(islice(matching, limit))
    if as_json:
        return print_json(found)
    rows = [
        (
            *(each["id"], each["workflow"], each["state"], local_time(each["created_at"])),
            *(span(each["created_at"], each["ended_at"]), each["reason"]["message"]),
        )
        for each in found
    ]
    return print_table(("RUN", "WORKFLOW", "STATE", "STARTED", "TOOK", "WHY"), rows, "No run matches.")


@app.command()
def show(name: Annotated[str, Argument(metavar="NAME|RUN")], as_json: AsJson = False) -> None:
    """Show a workflow's definition or, like `status`, a run."""
    from controlplane.cli.documents import write

    client = connect()
    if name.isascii() and name.isdigit() and not describe_workflow(client, name):
        return status(int(name), as_json)
    found = client.workflow(name)
    if as_json:
        return print_json(found)
    shown = {field: value for field, value in found.items() if field in ("name", "description", "parameters", "steps")}
    print(harmless(write({field: value for field, value in shown.items() if value})), end="")
    say_warnings(found)
    return None


@app.command()
def status(run: _RunId, as_json: AsJson = False) -> None:
    """Show a run, and each of its steps."""
    from controlplane.cli.follow_run import advise, print_steps

    found = connect().run(run)
    if as_json:
        return print_json(found)
    starters = (found["owner"], found["schedule"] and f"schedule {found['schedule']}")
    by = ", through ".join(filter(None, starters)) or "nobody known"
    facts = {
        "Run": f"{run} of {found['workflow']}",
        "State": f"{found['state']}, stopping" if found["stopping"] else found["state"],
        "Why": found["reason"]["message"],
        "Parameters": found["params"] and json.dumps(found["params"], ensure_ascii=False),
        "Due": local_time(found["scheduled_at"]),
        "Started": f"{local_time(found['created_at'])} by {by}",
        "Ended": local_time(found["ended_at"]),
        "Retries": found["retries"],
    }
    print_table(("", ""), [fact for fact in facts.items() if fact[1]])
    print()
    print_steps(found)
    return advise(found)


@app.command()
def result(
    run: _RunId,
    step: Annotated[str, Argument(metavar="STEP")],
    as_json: Annotated[bool, Option("--json", hidden=True)] = True,
) -> None:
    """Print a step's result as JSON. For an array, that is a list."""
    print_json(connect().step_result(run, step))


@app.command("wait")
def wait_for_runs(runs: _RunIds, timeout: Timeout = None, as_json: AsJson = False) -> None:
    """Wait until runs have ended. Exits with 1 unless all succeed."""
    from controlplane.cli.follow_run import tell_end, wait_for_run

    client, patience, began, ended = connect(), seconds(timeout), time.monotonic(), []
    for each in runs:
        left = None if patience is None else max(0, round(patience - (time.monotonic() - began), 1))
        ended.append(wait_for_run(client, each, left))
        tell_end(ended[-1], as_json)
    if as_json:
        print_json(ended if runs[1:] else ended[0])
    raise typer.Exit(int(any(each["state"] != "succeeded" for each in ended)))


@app.command()
def cancel(runs: _RunIds, as_json: AsJson = False) -> None:
    """Cancel runs: stop their jobs, and start no more steps."""
    act_on_each(connect().cancel_run, runs, as_json, _tell_state)


@app.command()
def retry(
    run: _RunId,
    latest: Annotated[bool, Option("--latest", help="Use the apps and the workflow as they are now.")] = False,
    wait: Wait = False,
    timeout: Timeout = None,
    cancel_on_interrupt: CancelOnInterrupt = False,
    as_json: AsJson = False,
) -> None:
    """Rerun the steps that failed or were kept from running."""
    patience, client = time_to_wait(wait, timeout, cancel_on_interrupt), connect()
    if wait:
        _follow(client, client.retry_run(run, latest=latest), patience, cancel_on_interrupt, as_json)
    else:
        act_on_each(partial(client.retry_run, latest=latest), [run], as_json, _tell_state)


def _tell_state(found: Run) -> None:
    print(f"Run {found['id']} is {found['state']}.")
