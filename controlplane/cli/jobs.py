"""The commands that read jobs."""

import json
from collections import deque
from itertools import islice
from typing import Annotated, Any

import typer
from typer import Option

from controlplane.cli.common import (
    AsJson,
    Filter,
    JobId,
    connect,
    harmless,
    local_time,
    print_json,
    print_table,
    say,
    say_warnings,
    span,
)
from controlplane.core.commands.functions import format_celery_call
from controlplane.core.outcomes import first_line
from controlplane.core.parsing import values
from controlplane.core.parsing.errors import FieldError, FieldErrors, Invalid
from controlplane.core.progress import Progress
from mulligan.types import Job

app = typer.Typer()

_Task = Annotated[int | None, Option(min=-1, help="Its index or rank; -1 is the driver.")]
_STREAMS = ("stdout", "stderr")
_ATTEMPTS_SHOWN = 50
_ARGUMENTS_LISTED = 24  # characters


@app.command()
def jobs(
    search: Annotated[list[str] | None, typer.Argument(metavar="[SEARCH]...", help="As on the Jobs page.")] = None,
    state: Filter = None,
    queue: Filter = None,
    app: Filter = None,
    worker: Filter = None,
    tag: Filter = None,
    reason: Filter = None,
    schedule: Filter = None,
    run: Annotated[list[str] | None, Option(metavar="ID", help="A workflow's run. May be repeated.")] = None,
    exception: Filter = None,
    celery_id: Annotated[list[str] | None, Option(metavar="ID", help="A Celery task's id. May be repeated.")] = None,
    version: Annotated[list[str] | None, Option(metavar="N", help="Of the app. May be repeated.")] = None,
    outdated: Annotated[bool, Option("--outdated", help="Only those whose app has changed since.")] = False,
    key: Annotated[list[str] | None, Option(help="A concurrency key. May be repeated.")] = None,
    since: Annotated[str | None, Option(metavar="TIME", help="ISO 8601.")] = None,
    limit: Annotated[int, Option(min=1)] = 20,
    as_json: AsJson = False,
) -> None:
    """List jobs, newest first."""
    filters = {"state": state, "queue": queue, "app": app, "worker": worker, "tag": tag, "reason": reason, "run": run}
    filters |= {"key": key, "version": version, "outdated": ["true"] if outdated else None}
    filters |= {"schedule": schedule, "exception": exception, "celery_id": celery_id, "q": search}
    client = connect()
    found = list(islice(client.jobs(**filters, since=since, page_size=min(limit, 1000)), limit))
    if not found and (given := {name: own for name, own in filters.items() if own}):
        say_warnings(client.call("GET", "jobs/", params=given))
    if as_json:
        return print_json(found)
    rows = [
        (
            job["id"],
            _shortened(_call(job, job["name"] or job["app"])) or job["name"] or job["app"],
            _state(job),
            job["queue"],
            span(job["created_at"]),
            job["reason"]["message"],
        )
        for job in found
    ]
    return print_table(("JOB", "NAME", "STATE", "QUEUE", "AGE", "WHY"), rows, "No job matches.")


def _call(job: Job, name: str) -> str:
    """Empty unless it was made from a Celery message."""
    return format_celery_call(name, call["args"], call["kwargs"]) if (call := job.get("celery")) else ""


def _shortened(call: str) -> str:
    name, bracket, arguments = call.partition("(")
    return f"{name}{bracket}{arguments[:_ARGUMENTS_LISTED]}...)" if arguments[_ARGUMENTS_LISTED + 4 :] else call


def _state(job: Job) -> str:
    return f"{job['state']}, stopping" if job.get("stopping") else job["state"]


def _progress(job: Job) -> str:
    if not (told := job.get("progress")) or job["state"] == "succeeded":
        return ""
    return f"{Progress.of(told).amount} {told['message']}".strip()


@app.command()
def show(job: JobId, task: _Task = None, as_json: AsJson = False) -> None:
    """Show a job, and what happened in each attempt."""
    from controlplane.cli.follow import ending, verdict

    client = connect()
    found, every = client.job(job), client.attempts(job, task)
    if as_json:
        return print_json({**found, "attempts": list(every)})
    celery = found.get("celery")
    by = found["owner"] or found["schedule"] or ("a Celery client" if celery else "nobody known")
    facts = {
        "Job": f"{job}, {found['kind']}: {found['name'] or found['app']}",
        "State": _state(found),
        "Why": found["reason"]["message"],
        "Progress": _progress(found),
        "Result": found.get("result") is not None and first_line(json.dumps(found.get("result"), ensure_ascii=False)),
        "Warning": " ".join(found["warnings"]),
        "App": f"{found['app']} in queue {found['queue']}",
        "Version": found.get("version"),
        "Run": found.get("run"),
        "Key": (limited := found.get("concurrency")) and f"{limited['key']}, limit {limited['limit']:,}",
        "Call": _call(found, found["app"]),
        "Celery id": celery and celery["id"],
        "Parent": celery and celery["parent_id"],
        "Parameters": found["params"] and json.dumps(found["params"], ensure_ascii=False),
        "Submitted": f"{local_time(found['created_at'])} by {by}",
        "Ended": local_time(found["ended_at"]),
    }
    print_table(("", ""), [fact for fact in facts.items() if fact[1]])
    print()
    attempts = deque(enumerate(every), _ATTEMPTS_SHOWN)
    rows = [
        (
            *(attempt["task_index"], attempt["number"], attempt.get("version"), attempt["worker"], ending(attempt)),
            span(attempt["started_at"], attempt["ended_at"]),
            f"{attempt['detail']} {verdict(attempt['decision']) if attempt['decision'] else ''}".strip(),
        )
        for _, attempt in attempts
    ]
    header, first = (
        ("TASK", "ATTEMPT", "VERSION", "WORKER", "OUTCOME", "RAN", "DECISION"),
        int(found["kind"] == "single"),
    )
    print_table(header[first:], [row[first:] for row in rows], "No attempts yet.")
    if found["state"] != "succeeded" and (
        raised := next((a["exception"] for _, a in reversed(attempts) if a.get("exception")), None)
    ):
        print("", *map(harmless, raised["traceback"].splitlines()), sep="\n", end="\n" * bool(raised["traceback"]))
    if attempts and attempts[0][0]:
        say(f"{attempts[0][0]:,} earlier attempts are not shown. Use --task or --json.")
    return None


@app.command()
def logs(
    job: JobId,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on, across retries, until it has ended.")] = False,
    task: _Task = None,
    attempt: Annotated[int | None, Option(min=1, help="Its number; by default the latest.")] = None,
    stream: Annotated[str | None, Option(help="Only stdout or stderr, on standard output.")] = None,
    numbered: Annotated[
        bool, Option("--numbered", "-n", help="Begin each line with its stream and number, all on standard output.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Print a job's output, in order. Of many tasks, by default the first that failed, or else task 0."""
    from controlplane.cli.follow import LogFollower

    errors = FieldErrors()
    with errors.at("--stream"):
        streams: Any = _STREAMS if stream is None else [values.choice(stream, _STREAMS)]
    if as_json and (follow or numbered):
        errors.add("--json", f"It cannot be used with {'--follow' if follow else '--numbered'}.")
    errors.raise_any()
    client = connect()
    found = client.job(job)
    if task is None:
        task = next((failed["index"] for failed in client.tasks(job, "failed")), 0) if found["counts"]["failed"] else 0
        if found["kind"] != "single":
            say(f"This is task {task}. Choose another with --task.")
    attempts = list(client.attempts(job, task))
    if not attempts and found["ended_at"] and task >= (size := sum(found["counts"].values())) > 0:
        raise Invalid(FieldError("--task", f"There is no task {task}. The job has {size:,}, counted from 0."))
    number = attempt or len(attempts) or 1
    follower = LogFollower(client, job, task, streams, shown=number - 1, is_numbered=numbered)
    if follow:
        raise typer.Exit(0 if follower.follow() else 1)
    if number > len(attempts):
        raise Invalid(FieldError("", harmless(f"There is no attempt {number} yet. {found['reason']['message']}")))
    chosen = attempts[number - 1]
    if as_json:
        print_json({**chosen, **{name: client.log(chosen["id"], name).decode(errors="replace") for name in streams}})
    else:
        follower.printer.show_all(chosen["id"], has_ended=bool(chosen["ended_at"]))


@app.command()
def results(
    job: JobId,
    state: Annotated[list[str] | None, Option(help="Only tasks in these states.", metavar="A,B")] = None,
    as_json: Annotated[bool, Option("--json", hidden=True)] = True,
) -> None:
    """Print each task's parameters, state and result, as JSON Lines."""
    for task in connect().tasks(job, ",".join(state) if state else None):
        print(json.dumps(task))
