"""The commands that run Mulligan itself, or work on its database."""

import os
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from controlplane.cli import worker_flags as flags
from controlplane.cli.celery import TAKES_CELERY_FLAGS, CeleryFlagsCommand, sort_flags
from controlplane.core.parsing import names
from controlplane.core.parsing.errors import FieldErrors

app = typer.Typer()
token_app = typer.Typer(help="API tokens. Run this on the server.", no_args_is_help=True)
user_app = typer.Typer(
    help="Logins for the browser. Run this on the server; `users` works from anywhere.", no_args_is_help=True
)
app.add_typer(token_app, name="token")
app.add_typer(user_app, name="user")


@app.command(cls=CeleryFlagsCommand, context_settings=TAKES_CELERY_FLAGS)
def up(
    context: typer.Context,
    port: Annotated[int, Option(min=1, max=65535)] = 8000,
    workers: Annotated[int | None, Option(min=0, max=64, help="Plain workers: by default 2, or none with -A.")] = None,
    slots: Annotated[int | None, Option(min=1, max=4096, help="For each worker; by default one a core.")] = None,
    demo: Annotated[bool, Option("--demo", help="Add example apps and queues, jobs and history.")] = False,
    project: Annotated[str | None, Option("-A", "--app", help="Run this Celery app's tasks.")] = None,
    python: flags.Python = None,
    sandbox: flags.Sandbox = False,
    mount: flags.Mount = None,
    hide: flags.Hide = None,
) -> None:
    """Run all of Mulligan on this machine: Redis, web, scheduler and workers.

    With -A, it also takes the flags of `mulligan celery`, such as -Q and -c.
    """
    env = dict(os.environ)  # before Mulligan's own Django and Celery change it
    from controlplane.cli import up
    from controlplane.worker.options import read_sandbox

    errors = FieldErrors()
    if sandbox and project:
        errors.add("--sandbox", f"This cannot be honoured with -A. {flags.NO_SANDBOX_FOR_PROJECTS}")
    read_sandbox(sandbox, mount or (), hide or (), errors)
    errors.raise_any()
    of_sandbox = ["--sandbox"] * sandbox + [f"--mount={path}" for path in mount or ()]
    of_sandbox += [f"--hide={path}" for path in hide or ()]
    extra, celery_worker = [*context.args, *(["--python", python] if python else [])], None
    if project:
        sort_flags(extra)  # what it refuses is refused before anything starts
        celery_worker = up.CeleryWorker(project, [*(["--slots", str(slots)] if slots else []), *extra], env)
    elif extra:
        flag = extra[0].partition("=")[0]
        close = get_close_matches(flag, ["--port", "--workers", "--slots", "--demo", "--sandbox"], 1, 0.75)
        advice = f"Did you mean {close[0]}?" if close else "The flags of a Celery worker need -A, which names its app."
        context.fail(f"{flag} is not understood. {advice}")
    count = workers if workers is not None else 0 if project and not demo else 2
    up.run(port, count, slots, demo, celery_worker, of_sandbox)


@app.command()
def migrate(
    queue: Annotated[list[str] | None, Option(help="Also make this queue, if it is missing; may be repeated.")] = None,
) -> None:
    """Create or upgrade the database."""
    from controlplane.cli import server

    errors = FieldErrors()
    with errors.at("--queue"):
        queues = [names.queue(name) for name in queue or ()]
    errors.raise_any()
    server.migrate()
    server.announce_database_problems()
    for name in queues:
        server.load("apps.queues.services.ensure_queue")(name)
    print("The database is up to date.")


@app.command()
def backup(file: Path) -> None:
    """Copy the SQLite database to a new file. Mulligan may be running."""
    from controlplane.cli import server

    server.back_up(file)


@app.command()
def web(
    bind: Annotated[str, Option(metavar="HOST:PORT")] = "127.0.0.1:8000",
    processes: Annotated[int, Option(min=1, max=256)] = 1,
) -> None:
    """Serve the pages and the REST API."""
    from controlplane.cli import web

    web.serve(bind, processes)


@app.command()
def scheduler() -> None:
    """Decide what runs, where and when. One leads; more stand by."""
    from controlplane.cli import server

    server.announce_problems(needs_redis=True)
    server.load("apps.scheduler.process.SchedulerProcess")().serve()


@app.command()
def worker(
    name: Annotated[str | None, Option(help="Unique in the cluster; by default the host name.")] = None,
    queues: Annotated[str | None, Option(metavar="A,B", help="With all below them; by default every queue.")] = None,
    slots: Annotated[int | None, Option(help="Attempts at once; by default one a core.")] = None,
    label: flags.Label = None,
    host: flags.Host = None,
    cpus: flags.Cpus = None,
    memory: flags.Memory = None,
    gpus: flags.Gpus = None,
    pass_env: flags.PassEnv = None,
    min_free_disk: flags.MinFreeDisk = None,
    workdir: flags.Workdir = None,
    lookahead: flags.Lookahead = True,
    sandbox: flags.Sandbox = False,
    mount: flags.Mount = None,
    hide: flags.Hide = None,
    idle_exit: flags.IdleExit = None,
) -> None:
    """Run programs and functions. SIGTERM drains it; a second one stops them. SIGHUP reloads functions."""
    from controlplane.worker.options import read_options

    options = read_options(
        name=name,
        queues=queues,
        slots=slots,
        label=label or (),
        host=host,
        cpus=cpus,
        memory=memory,
        gpus=gpus,
        pass_env=pass_env or (),
        min_free_disk=min_free_disk,
        workdir=workdir,
        lookahead=lookahead,
        sandbox=sandbox,
        mount=mount or (),
        hide=hide or (),
        idle_exit=idle_exit,
    )
    flags.run_worker(options)


@token_app.command("create")
def create_token(
    user: Annotated[str, Option(help="Made if needed.")],
    role: Annotated[str, Option(help="member, viewer, submitter, operator or admin.")],
    apps: Annotated[str, Option(metavar="A,B", help="Hold the token to these apps.")] = "",
    expires: Annotated[str | None, Option(metavar="DURATION", help="Such as 90d; by default never.")] = None,
    name: Annotated[str, Option(help="What it is for; shown in the list of tokens.")] = "",
) -> None:
    """Print a new token. It is shown only this once."""
    from controlplane.cli import server
    from controlplane.cli.common import say

    create = server.load("apps.accounts.services.tokens.create_token")
    print(create(user, role, apps.replace(",", " ").split(), expires, name=name))
    if expires and expires.isdecimal() and int(expires) < 1000:
        say(f"It expires in {expires} seconds. For that many days, give --expires {expires}d.")


@user_app.command("password")
def reset_password(
    name: str, role: Annotated[str | None, Option(help="Needed for a new user; changes an existing one's.")] = None
) -> None:
    """Give a user a new random password, and print it."""
    from controlplane.cli import server

    print(server.load("apps.accounts.services.server.reset_password")(name, role))


@user_app.command("role")
def set_role(name: str, role: str) -> None:
    """Change a user's role, as for the first admin when passwords are off."""
    from controlplane.cli import server

    server.load("apps.accounts.services.server.set_role")(name, role)
    print(f"{name} has the role {role}.")


@app.command(hidden=True)
def demo_trickle() -> None:
    from controlplane.cli import server

    server.load("apps.demo.trickle.trickle")()
