"""The commands that act on jobs."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

import typer
from typer import Argument, Option

from controlplane.cli.common import AsJson, JobIds, act_on_each, connect, harmless, print_json
from controlplane.core.parsing.errors import FieldError, Invalid
from mulligan.types import Job

app = typer.Typer()


@app.command()
def cancel(jobs: JobIds, as_json: AsJson = False) -> None:
    """Cancel jobs, and stop their programs."""
    _act(connect().cancel, jobs, as_json)


@app.command()
def retry(
    jobs: JobIds,
    latest: Annotated[bool, Option("--latest", help="With the latest version of the app.")] = False,
    dependants: Annotated[bool, Option("--dependants", help="Also the jobs that failed because of it.")] = False,
    as_json: AsJson = False,
) -> None:
    """Rerun what did not succeed, with fresh budgets."""
    _act(partial(connect().retry, latest=latest, dependants=dependants), jobs, as_json, with_version=latest)


@app.command("use-latest")
def use_latest(
    jobs: Annotated[list[int] | None, Argument(metavar="[JOB]...", min=1)] = None,
    app: Annotated[str | None, Option(help="In place of jobs: all of this app's that wait.")] = None,
    as_json: AsJson = False,
) -> None:
    """Move jobs that wait to the latest version of their app."""
    if bool(jobs) == bool(app):
        raise Invalid(FieldError("", "Give either the ids of jobs or --app."))
    client = connect()
    if jobs:
        return _act(client.use_latest, jobs, as_json, with_version=True)
    assert app
    next(client.app_versions(app), None)  # a mistyped name is an error, and not an app without jobs
    action = client.bulk_action("use-latest", app=app, state="pending,backoff", outdated="true")
    return print_json(action) if as_json else print(harmless(action["summary"]))


def _act(action: Callable[[int], Job], jobs: list[int], as_json: bool, with_version: bool = False) -> None:
    def tell(job: Job) -> None:
        version = f", with version {job['version']} of {job['app']}" if with_version and job.get("version") else ""
        print(f"Job {job['id']} is {job['state']}{version}.")
        if "dependants" in job:
            print(harmless(job["dependants"]["summary"]))

    act_on_each(action, jobs, as_json, tell)
