"""The commands for queues and workers."""

from typing import Annotated

import typer
from typer import Option

from controlplane.cli import stats
from controlplane.cli.common import AsJson, Timeout, connect, print_json, print_table, say, seconds
from controlplane.core.parsing.units import format_count
from mulligan.types import Queue, Worker

queues = typer.Typer(help="List queues, or make one, show its figures, or pause and resume it.")
workers = typer.Typer(help="List workers, or drain, resume or remove one.")


@queues.callback(invoke_without_command=True)
def list_queues(context: typer.Context, as_json: AsJson = False) -> None:
    if not context.invoked_subcommand:
        _show_queues(list(connect().queues()), as_json)


@queues.command("create")
def create_queue(name: str, as_json: AsJson = False) -> None:
    """Make it, with any parents that are missing."""
    _show_queues(connect().create_queue(name), as_json)


@queues.command("stats")
def queue_stats(
    name: str, window: stats.Window = None, since: stats.Time = None, until: stats.Time = None, as_json: AsJson = False
) -> None:
    """Show its depth, waits, attempts and run times over time."""
    stats.show(connect().queue_stats, name, as_json, window=window, since=since, until=until)


@queues.command("pause")
def pause_queue(name: str, as_json: AsJson = False) -> None:
    """It accepts jobs, and starts none."""
    _show_queues(connect().change_queue(name, state="paused"), as_json)


@queues.command("close")
def close_queue(name: str, as_json: AsJson = False) -> None:
    """It refuses jobs, and finishes what it has."""
    _show_queues(connect().change_queue(name, state="closed"), as_json)


@queues.command("resume")
def resume_queue(name: str, as_json: AsJson = False) -> None:
    """Open it again."""
    _show_queues(connect().change_queue(name, state="open"), as_json)


@workers.callback(invoke_without_command=True)
def list_workers(context: typer.Context, as_json: AsJson = False) -> None:
    if not context.invoked_subcommand:
        _show_workers(list(connect().workers()), as_json)


@workers.command()
def drain(
    name: str,
    deadline: Annotated[str | None, Option(metavar="DURATION", help="Then its programs rerun elsewhere.")] = None,
    wait: Annotated[bool, Option("--wait", help="Until nothing runs on it.")] = False,
    timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Give it no more work until it is resumed."""
    from mulligan.client import poll

    client, patience = connect(), seconds(timeout)
    worker = client.drain(name, deadline)
    if wait:
        if worker["running"]:
            say(f"Waiting for {format_count(worker['running'], 'attempt')} on {name}.")
        # Twice in a row, since a pass that was under way may still have given it work.
        looks = poll(lambda: client.worker(name), patience, f"The drain of {name}")
        while next(looks)["running"] or (worker := next(looks))["running"]:
            pass
    _show_workers(worker, as_json)


@workers.command("resume")
def resume_worker(name: str, as_json: AsJson = False) -> None:
    """End its drain."""
    _show_workers(connect().resume(name), as_json)


@workers.command()
def unquarantine(name: str, as_json: AsJson = False) -> None:
    """Let it run every app again."""
    from mulligan.client import route

    _show_workers(connect().call("POST", route("workers", name, "unquarantine")), as_json)


@workers.command()
def remove(names: Annotated[list[str], typer.Argument(metavar="NAME...")]) -> None:
    """Forget workers that are offline or lost. Their attempts stay on record."""
    client = connect()
    for name in names:
        client.remove_worker(name)
        say(f"Removed worker {name}.")


def _show_queues(found: list[Queue] | Queue, as_json: bool) -> None:
    if as_json:
        return print_json(found)
    rows = [
        (
            *(queue["name"], _state_of(queue), f"{queue['weight']:g}"),
            *(queue["ordering"], queue["max_running"], queue["max_pending"], queue["rate_limit"]),
            *(queue.get("tasks_waiting"), queue.get("tasks_running"), queue.get("slots_wanted")),
        )
        for queue in (found if isinstance(found, list) else [found])
    ]
    settings = ("QUEUE", "STATE", "WEIGHT", "ORDERING", "MAX RUNNING", "MAX PENDING", "RATE")
    return print_table((*settings, "WAITING", "RUNNING", "SLOTS WANTED"), rows)


def _state_of(queue: Queue) -> str:
    """With those that it inherits, of which an older server says nothing."""
    found = ["breaker open"] if queue["breaker"] else []
    for state, source in (("paused", queue.get("paused_by")), ("closed", queue.get("closed_by"))):
        if source or queue["state"] == state:
            found.append(state if source in (None, queue["name"]) else f"{state} with {source}")
    return ", ".join(found) or "open"


def _what_it_runs(worker: Worker) -> str:
    if project := worker.get("project"):
        return f"{project['kind']} ({format_count(project['tasks'], 'task')})"
    runs = ",".join(worker.get("runs", ["command"]))  # an older server does not say
    return f"{runs} (sandbox)" if worker.get("sandbox") else runs


def _show_workers(found: list[Worker] | Worker, as_json: bool) -> None:
    if as_json:
        return print_json(found)
    rows = [
        (
            *(worker["name"], worker["state"], f"{worker['running']} of {worker['slots']}", worker["host"]),
            ",".join(worker["queues"]) or "all",
            " ".join(map("=".join, worker["labels"].items())),
            ",".join(worker["quarantined_apps"]),
            _what_it_runs(worker),
        )
        for worker in (found if isinstance(found, list) else [found])
    ]
    header = ("WORKER", "STATE", "SLOTS", "HOST", "QUEUES", "LABELS", "QUARANTINED FOR", "RUNS")
    return print_table(header, rows, "No worker has joined. Start one with `mulligan worker`.")
