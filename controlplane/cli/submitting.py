"""The commands that start jobs, and wait for them."""

import time
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from controlplane.cli import job_flags as flags
from controlplane.cli.columns import Columns
from controlplane.cli.common import AsJson, JobIds, Timeout, connect, print_json, say, seconds
from controlplane.cli.files import pointing_into
from controlplane.cli.items import read_pairs, read_rows
from controlplane.core.parsing import names
from controlplane.core.parsing.errors import BadValue, FieldError, Invalid
from mulligan import Refused

if TYPE_CHECKING:
    from mulligan import Client

app = typer.Typer()


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    command: Annotated[list[str], Argument(metavar="-- COMMAND...")],
    retries: Annotated[int | None, Option(min=0, help="Retries on the same worker.")] = None,
    reputs: Annotated[int | None, Option(min=0, help="Retries on other workers.")] = None,
    queue: flags.Queue = None,
    policy: flags.Policy = None,
    cwd: Annotated[str | None, Option(metavar="FOLDER", help="On the worker; by default this one.")] = None,
    name: Annotated[str | None, Option(help="By default the program's.")] = None,
    tag: flags.Tags = None,
    priority: int = 0,
    cpus: flags.Cpus = None,
    memory: flags.Memory = None,
    gpus: flags.Gpus = None,
    label: flags.Labels = None,
    depends_on: flags.DependsOn = None,
    not_before: flags.NotBefore = None,
    idempotency_key: flags.IdempotencyKey = None,
    detach: Annotated[bool, Option("--detach", "-d", help="Print its id, and leave it running.")] = False,
) -> None:
    """Run a command as a job, in this folder, and follow its output. Ctrl-C cancels it."""
    from controlplane.cli.follow import LogFollower, cancelling_on_interrupt

    values: dict[str, Any] = read_pairs(policy or (), "--policy", "backoff.base=5s")
    values |= {key: n for key, n in (("retry.local", retries), ("retry.reput", reputs)) if n is not None}
    body: dict[str, Any] = {
        "command": command,
        "cwd": str(Path(cwd or "").absolute()),
        "queue": queue,
        "policy": values,
    }
    body |= {"name": Path(command[0]).name[:200] if name is None else name, "tags": tag or [], "priority": priority}
    body |= flags.conditions(cpus, memory, gpus, label, depends_on, not_before)
    client = connect()
    job = _announced(client.api.url, client.post_once("jobs/run/", body, idempotency_key))
    if detach:
        print(job["id"])
        return
    with cancelling_on_interrupt(client, job["id"]):
        raise typer.Exit(0 if LogFollower(client, job["id"], 0, ("stdout", "stderr")).follow() else 1)


@app.command()
def submit(
    app: Annotated[str, Argument(metavar="APP")],
    params: Annotated[list[str] | None, Argument(metavar="[NAME=VALUE]...")] = None,
    queue: flags.Queue = None,
    policy: flags.Policy = None,
    each: Annotated[str | None, Option(metavar="FILE", help="An array, from CSV, JSON or a list; - is stdin.")] = None,
    size: Annotated[int | None, Option(help="An array of this many tasks.")] = None,
    max_running: Annotated[int | None, Option(help="Of an array's tasks.")] = None,
    tolerated_failures: Annotated[str | None, Option(metavar="N", help="Of an array's tasks, such as 3 or 1%.")] = None,
    is_open: Annotated[bool, Option("--open", help="An array to which its --driver adds tasks.")] = False,
    group: Annotated[bool, Option("--group", help="Make a group of --size or --each, not an array.")] = False,
    replicas: Annotated[int | None, Option(help="A service with this many replicas.")] = None,
    driver: Annotated[str | None, Option(metavar="APP", help="A second app that starts first.")] = None,
    driver_param: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="May be repeated.")] = None,
    driver_requires: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="cpus, memory, gpus or labels.NAME; may be repeated.")
    ] = None,
    name: str = "",
    tag: flags.Tags = None,
    priority: int = 0,
    cpus: flags.Cpus = None,
    memory: flags.Memory = None,
    gpus: flags.Gpus = None,
    label: flags.Labels = None,
    depends_on: flags.DependsOn = None,
    not_before: flags.NotBefore = None,
    idempotency_key: flags.IdempotencyKey = None,
    wait: Annotated[bool, Option("--wait", help="Show progress, and exit with 1 unless it succeeds.")] = False,
    timeout: Timeout = None,
    cancel_on_interrupt: Annotated[bool, Option("--cancel-on-interrupt", help="Ctrl-C or SIGTERM cancels it.")] = False,
    as_json: AsJson = False,
) -> None:
    """Submit a job, and print its id."""
    from controlplane.cli.follow import cancelling_on_interrupt, wait_for

    patience, shared = seconds(timeout), read_pairs(params or (), "", "source=a.png")
    if not wait and (timeout or cancel_on_interrupt):
        raise Invalid(FieldError("--timeout" if timeout else "--cancel-on-interrupt", "It needs --wait."))
    fields = flags.conditions(cpus, memory, gpus, label, depends_on, not_before)
    fields |= flags.driver(driver, driver_param, driver_requires)
    client = connect()
    rows = [] if each is None else read_rows(each, _columns(client, app, shared))
    if each is not None and not rows:
        raise Invalid(FieldError(each, "It has no rows. In CSV, the first row names the parameters."))
    fields |= flags.shape([item for _, item in rows], size, max_running, tolerated_failures, is_open, group, replicas)

    def locate(field: str) -> tuple[int, str] | None:
        position, _, parameter = field.removeprefix("group.items." if group else "array.items.").partition(".")
        return (line, parameter) if position.isdigit() and (line := rows[int(position)][0]) else None

    with pointing_into(each or "", locate):
        job = client.submit(
            app,
            shared,
            idempotency_key=idempotency_key,
            queue=queue,
            name=name,
            tags=tag or [],
            priority=priority,
            policy=read_pairs(policy or (), "--policy", "retry.local=2"),
            **fields,
        )
    _announced(client.api.url, job)
    if not as_json:
        print(job["id"], flush=True)
    try:
        if wait:
            client.api.patience = 10  # a restart may begin before the first look
            with cancelling_on_interrupt(client, job["id"]) if cancel_on_interrupt else nullcontext():
                job = wait_for(client, job["id"], patience, job["warnings"])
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


def _columns(client: "Client", app: str, shared: dict[str, str]) -> Columns | None:
    """None if the app is not found: the refusal of the submission says better why."""
    from mulligan.client import route

    try:
        return Columns(client.call("GET", route("apps", names.app(app)))["parameters"], shared)
    except BadValue:
        pass
    except Refused as refusal:
        if refusal.status != 404:
            raise
    return None


def _announced(url: str, job: Any) -> Any:
    for line in (f"job {job['id']}: {url}/jobs/{job['id']}/", *job["warnings"]):
        say(line)
    return job
