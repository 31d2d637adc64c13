"""The commands that start jobs, and wait for them."""

import time
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from controlplane.cli.common import AsJson, JobIds, Timeout, connect, print_json, say, seconds
from controlplane.cli.files import pointing_into
from controlplane.cli.items import read_pairs, read_rows
from controlplane.core.faults import Fault, Invalid

app = typer.Typer()

_Policy = Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="For this job only; may be repeated.")]
_Queue = Annotated[str | None, Option(help="By default the app's.")]


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    command: Annotated[list[str], Argument(metavar="-- COMMAND...")],
    retries: Annotated[int | None, Option(min=0, help="Retries on the same worker.")] = None,
    reputs: Annotated[int | None, Option(min=0, help="Retries on other workers.")] = None,
    queue: _Queue = None,
    policy: _Policy = None,
) -> None:
    """Run a command as a job, in this folder, and follow its output. Ctrl-C cancels it."""
    from controlplane.cli.follow import LogFollower, cancelling_on_interrupt

    values: dict[str, Any] = read_pairs(policy or (), "--policy", "backoff.base=5s")
    values |= {key: n for key, n in (("retry.local", retries), ("retry.reput", reputs)) if n is not None}
    body = {"command": command, "cwd": str(Path.cwd()), "queue": queue, "policy": values}
    client = connect()
    job = _announced(client.api.url, client.post_once("jobs/run/", body | {"name": Path(command[0]).name[:200]}))
    with cancelling_on_interrupt(client, job["id"]):
        raise typer.Exit(0 if LogFollower(client, job["id"], 0, ("stdout", "stderr")).follow() else 1)


@app.command()
def submit(
    app: Annotated[str, Argument(metavar="APP")],
    params: Annotated[list[str] | None, Argument(metavar="[NAME=VALUE]...")] = None,
    queue: _Queue = None,
    policy: _Policy = None,
    each: Annotated[str | None, Option(metavar="FILE", help="An array, from CSV or JSON Lines; - is stdin.")] = None,
    size: Annotated[int | None, Option(help="An array of this many tasks.")] = None,
    max_running: Annotated[int | None, Option(help="Of an array's tasks.")] = None,
    name: str = "",
    tag: Annotated[list[str] | None, Option(help="May be repeated.")] = None,
    priority: int = 0,
    idempotency_key: Annotated[str | None, Option(metavar="KEY", help="A repeat with it gives the same job.")] = None,
    wait: Annotated[bool, Option("--wait", help="Show progress, and exit with 1 unless it succeeds.")] = False,
    timeout: Timeout = None,
    cancel_on_interrupt: Annotated[bool, Option("--cancel-on-interrupt", help="Ctrl-C or SIGTERM cancels it.")] = False,
    as_json: AsJson = False,
) -> None:
    """Submit a job, and print its id."""
    from controlplane.cli.follow import cancelling_on_interrupt, wait_for

    patience, rows = seconds(timeout), [] if each is None else read_rows(each)
    if not wait and (timeout or cancel_on_interrupt):
        raise Invalid(Fault("--timeout" if timeout else "--cancel-on-interrupt", "It needs --wait."))
    if each is not None and not rows:
        raise Invalid(Fault(each, "It has no rows. In CSV, the first row names the parameters."))
    array = {"items": [item for _, item in rows] or None, "size": size, "max_running": max_running}

    def locate(field: str) -> tuple[int, str] | None:
        position, _, parameter = field.removeprefix("array.items.").partition(".")
        return (line, parameter) if position.isdigit() and (line := rows[int(position)][0]) else None

    client = connect()
    with pointing_into(each or "", locate):
        job = client.submit(
            app,
            read_pairs(params or (), "", "source=a.png"),
            idempotency_key=idempotency_key,
            queue=queue,
            name=name,
            tags=tag or [],
            priority=priority,
            policy=read_pairs(policy or (), "--policy", "retry.local=2"),
            array={field: value for field, value in array.items() if value is not None} or None,
        )
    _announced(client.api.url, job)
    if not as_json:
        print(job["id"], flush=True)
    try:
        if wait:
            client.api.patience = 10  # a restart may begin before the first look
            with cancelling_on_interrupt(client, job["id"]) if cancel_on_interrupt else nullcontext():
                job = wait_for(client, job["id"], patience)
    finally:
        if as_json:
            print_json(job)
    raise typer.Exit(int(wait and job["state"] != "succeeded"))


@app.command("wait")
def wait_for_jobs(jobs: JobIds, timeout: Timeout = None, as_json: AsJson = False) -> None:
    """Wait until jobs have ended. Exits with 1 unless all succeed."""
    from controlplane.cli.follow import wait_for

    client, patience, began, ended = connect(), seconds(timeout), time.monotonic(), []
    for job in jobs:
        left = None if patience is None else max(0, round(patience - (time.monotonic() - began), 1))
        ended.append(wait_for(client, job, left))
    if as_json:
        print_json(ended if jobs[1:] else ended[0])
    raise typer.Exit(int(any(job["state"] != "succeeded" for job in ended)))


def _announced(url: str, job: Any) -> Any:
    for line in (f"job {job['id']}: {url}/jobs/{job['id']}/", *job["warnings"]):
        say(line)
    return job
