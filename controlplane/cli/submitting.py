"""The commands that start jobs, and wait for them."""

import json
import time
from contextlib import nullcontext
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from controlplane.cli import job_flags as flags
from controlplane.cli import slips
from controlplane.cli.arguments import describe_app, read_params
from controlplane.cli.columns import Columns, columns_of
from controlplane.cli.common import (
    AsJson,
    CancelOnInterrupt,
    JobIds,
    Timeout,
    Wait,
    connect,
    print_json,
    say,
    seconds,
    time_to_wait,
)
from controlplane.cli.files import pointing_into
from controlplane.cli.items import read_pairs, read_rows
from controlplane.cli.local_function import IS_FUNCTION, RunCommand, users_python
from controlplane.core.parsing.errors import FieldError, Invalid, quote

app = typer.Typer()


@app.command(cls=RunCommand, context_settings={"allow_interspersed_args": False})
def run(
    context: typer.Context,
    command: Annotated[list[str], Argument(metavar="-- COMMAND... | MODULE:FUNCTION [NAME=VALUE]...")],
    retries: Annotated[int | None, Option(min=0, help="Retries on the same worker.")] = None,
    reputs: Annotated[int | None, Option(min=0, help="Retries on other workers.")] = None,
    queue: flags.Queue = None,
    policy: flags.Policy = None,
    cwd: Annotated[str | None, Option(metavar="FOLDER", help="On the worker; by default this one.")] = None,
    python: Annotated[str | None, Option(metavar="PATH", help="For a function; by default the active one.")] = None,
    name: Annotated[str | None, Option(help="By default the program's or function's.")] = None,
    tag: flags.Tags = None,
    priority: int = 0,
    cpus: flags.Cpus = None,
    memory: flags.Memory = None,
    gpus: flags.Gpus = None,
    label: flags.Labels = None,
    depends_on: flags.DependsOn = None,
    not_before: flags.NotBefore = None,
    concurrency_key: flags.ConcurrencyKey = None,
    concurrency_limit: flags.ConcurrencyLimit = None,
    idempotency_key: flags.IdempotencyKey = None,
    detach: Annotated[bool, Option("--detach", "-d", help="Print its id, and leave it running.")] = False,
) -> None:
    """Run a command or a Python function as a job, in this folder, and follow its output. Ctrl-C cancels it."""
    from controlplane.cli.follow import LogFollower, cancelling_on_interrupt

    values: dict[str, Any] = read_pairs(policy or (), "--policy", "backoff.base=5s")
    for key, flag, count in (("retry.local", "--retries", retries), ("retry.reput", "--reputs", reputs)):
        if count is not None:
            if key in values:
                say(f"{flag} and --policy both set {key}. Only {flag} counts.")
            values[key] = count
    slips.note_tags(tag)
    body, own_name = _what_runs(command, context.meta.get(IS_FUNCTION, False), python)
    body |= {"cwd": str(Path(cwd or "").absolute()), "queue": queue, "policy": values}
    body |= {"name": own_name[:200] if name is None else name, "tags": tag or [], "priority": priority}
    body |= flags.conditions(cpus, memory, gpus, label, depends_on, not_before)
    body |= flags.concurrency(concurrency_key, concurrency_limit)
    client = connect()
    job = _announced(client.api.url, client.post_once("jobs/run/", body, idempotency_key))
    if detach:
        print(job["id"])
        return
    follower = LogFollower(client, job["id"], 0, ("stdout", "stderr"))
    with cancelling_on_interrupt(client, job["id"]):
        if not follower.follow():
            raise typer.Exit(1)
    if "function" in body:
        print("\n" * follower.printer.is_mid_line + json.dumps(next(client.tasks(job["id"]))["result"]))


@app.command(cls=slips.NotingRepeats)
def submit(
    app: Annotated[str, Argument(metavar="APP")],
    params: Annotated[list[str] | None, Argument(metavar="[NAME=VALUE]...")] = None,
    queue: flags.Queue = None,
    policy: flags.Policy = None,
    each: Annotated[
        str | None, Option(metavar="FILE", help="An array, from CSV, JSON, YAML or a list; - is stdin.")
    ] = None,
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
    concurrency_key: flags.ConcurrencyKey = None,
    concurrency_limit: flags.ConcurrencyLimit = None,
    idempotency_key: flags.IdempotencyKey = None,
    wait: Wait = False,
    timeout: Timeout = None,
    cancel_on_interrupt: CancelOnInterrupt = False,
    as_json: AsJson = False,
) -> None:
    """Submit a job, and print its id."""
    from controlplane.cli.follow import cancelling_on_interrupt, wait_for

    patience, client = time_to_wait(wait, timeout, cancel_on_interrupt), connect()
    describe = cache(partial(describe_app, client))
    shared = read_params(params or (), "", lambda: columns_of(describe(app)))
    slips.note_tags(tag)
    fields = flags.conditions(cpus, memory, gpus, label, depends_on, not_before)
    fields |= flags.concurrency(concurrency_key, concurrency_limit)
    fields |= flags.driver(driver, driver_param, driver_requires, lambda name: columns_of(describe(name)))
    rows = [] if each is None else read_rows(each, columns_of(describe(app), shared))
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


def _what_runs(words: list[str], is_function: bool, python: str | None) -> tuple[dict[str, Any], str]:
    """The fields of `jobs/run/` that say so, and a name for the job."""
    if not is_function:
        if python is not None:
            raise Invalid(
                FieldError("--python", f"It is for a function, and {quote(words[0])} is taken for a program.")
            )
        return {"command": words}, Path(words[0]).name
    params = read_params(words[1:], "", lambda: Columns(None))
    return {"function": words[0], "python": users_python(python), "params": params}, words[0]


def _announced(url: str, job: Any) -> Any:
    for line in (f"job {job['id']}: {url}/jobs/{job['id']}/", *job["warnings"]):
        say(line)
    return job
