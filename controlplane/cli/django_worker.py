"""`mulligan django`, the worker for Django's own tasks."""

import os
import socket
from typing import Annotated

import typer
from typer import Option

from controlplane.cli import worker_flags as flags
from controlplane.cli.local_function import users_python
from controlplane.core.parsing.errors import FieldError, Invalid

app = typer.Typer()


@app.command()
def django(
    settings: Annotated[str | None, Option(metavar="MODULE", help="By default those of manage.py.")] = None,
    python: flags.Python = None,
    queues: Annotated[str | None, Option("-Q", "--queues", metavar="A,B", help="By default all of QUEUES.")] = None,
    slots: Annotated[int | None, Option("-c", "--slots", help="Tasks at once; by default one a core.")] = None,
    name: Annotated[str | None, Option("-n", "--name", help="By default django@HOST.")] = None,
    backend: Annotated[str | None, Option(metavar="ALIAS", help="Serve only this entry of TASKS.")] = None,
    label: flags.Label = None,
    host: flags.Host = None,
    cpus: flags.Cpus = None,
    memory: flags.Memory = None,
    gpus: flags.Gpus = None,
    pass_env: flags.PassEnv = None,
    min_free_disk: flags.MinFreeDisk = None,
    workdir: flags.Workdir = None,
    lookahead: flags.Lookahead = True,
    idle_exit: flags.IdleExit = None,
    sandbox: Annotated[bool, Option("--sandbox", hidden=True)] = False,
) -> None:
    """Run the tasks of a Django site whose TASKS setting uses Mulligan. SIGHUP imports the site again."""
    if sandbox:
        raise Invalid(FieldError("--sandbox", f"This cannot be honoured. {flags.NO_SANDBOX_FOR_PROJECTS}"))
    env = dict(os.environ)
    from controlplane.worker.directory import free_name
    from controlplane.worker.options import Project, read_options

    served = filter(None, map(str.strip, (queues or "").split(",")))
    token = ["MULLIGAN_TOKEN"] if env.get("MULLIGAN_TOKEN") else []  # the site's own, which its settings may read
    options = read_options(
        name=name or free_name("django", socket.gethostname()),
        slots=slots,
        label=label or (),
        host=host,
        cpus=cpus,
        memory=memory,
        gpus=gpus,
        pass_env=list(dict.fromkeys([*(pass_env or ()), *token])),
        min_free_disk=min_free_disk,
        workdir=workdir,
        lookahead=lookahead,
        idle_exit=idle_exit,
        project=Project("django", [settings or "", backend or "", *served], users_python(python), env),
    )
    flags.run_worker(options)
