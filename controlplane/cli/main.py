import gc
import sys
from typing import Annotated

import typer
from typer import Option

from controlplane import __version__
from controlplane.cli import (
    apps,
    bulk,
    celery,
    cluster,
    configuration,
    django_worker,
    doctor,
    job_actions,
    jobs,
    notifications,
    policy,
    processes,
    schedules,
    submitting,
    suggestions,
    task,
    teams,
    usage,
    users,
    workflows,
)
from controlplane.cli.common import harmless
from controlplane.config import ConfigError
from controlplane.core.parsing.errors import Invalid
from mulligan import (
    ClientError,
    CollectiveTimeout,
    GroupBroken,
    Refused,
    TaskError,
    Unreachable,
    WaitTimeout,
)

SERVER_COMMANDS = ("up", "migrate", "backup", "web", "scheduler", "worker", "celery", "django", "token", "user")
_EXIT_CODES: dict[type, int] = {Unreachable: 4, WaitTimeout: 5, CollectiveTimeout: 75, GroupBroken: 69}

app = typer.Typer(
    name="mulligan",
    help="Runs Celery tasks, Python functions and programs as jobs, and deals with their failures.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (
    processes,
    celery,
    django_worker,
    submitting,
    jobs,
    job_actions,
    bulk,
    policy,
    configuration,
    usage,
    doctor,
):
    app.add_typer(module.app)
app.add_typer(apps.app, name="apps")
app.add_typer(cluster.queues, name="queues")
app.add_typer(cluster.workers, name="workers")
app.add_typer(workflows.app, name="workflow")
app.add_typer(workflows.app, name="workflows", hidden=True)
app.add_typer(schedules.app, name="schedules")
app.add_typer(schedules.app, name="schedule", hidden=True)
app.add_typer(users.users, name="users")
app.add_typer(users.tokens, name="tokens")
app.add_typer(notifications.app, name="notifications")
app.add_typer(suggestions.app, name="suggestions")
app.add_typer(teams.app, name="teams")
app.add_typer(task.app, name="task")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"mulligan {__version__}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[bool, Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    gc.set_threshold(50_000)  # at the default of 700, a batch of rows is traversed many times before it is dropped
    try:
        app(prog_name="mulligan")
    except (Invalid, ConfigError, TaskError, ClientError) as error:
        print(harmless(error), file=sys.stderr)
        is_forbidden = isinstance(error, Refused) and error.status in (401, 403)
        sys.exit(3 if is_forbidden else _EXIT_CODES.get(type(error), 2))
    finally:
        gc.freeze()  # spares the collections at exit
