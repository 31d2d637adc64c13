"""What the commands that start a worker have in common."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

if TYPE_CHECKING:
    from controlplane.worker.options import Options

Label = Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="May be repeated.")]
Host = Annotated[str | None, Option(help="Re-puts prefer another host; by default the host name.")]
Cpus = Annotated[float | None, Option(help="By default the machine's, or its cgroup's.")]
Memory = Annotated[str | None, Option(metavar="SIZE", help="By default the machine's, or its cgroup's.")]
Gpus = Annotated[str | None, Option(metavar="0,1", help="The devices to hand out.")]
PassEnv = Annotated[list[str] | None, Option(metavar="NAME", help="Offer this secret; may be repeated.")]
MinFreeDisk = Annotated[str | None, Option(metavar="SIZE", help="Take no work below this (100MiB).")]
Workdir = Annotated[str | None, Option(metavar="DIR", help="Where jobs run; by default here.")]
Lookahead = Annotated[bool, Option(help="Accept short attempts before a slot is free.")]
Sandbox = Annotated[bool, Option("--sandbox", help="Run programs and functions under bubblewrap.")]
Mount = Annotated[list[str] | None, Option(metavar="PATH[:rw]", help="Show this in every sandbox; may be repeated.")]
Hide = Annotated[list[str] | None, Option(metavar="PATH", help="Keep this out of every sandbox; may be repeated.")]
IdleExit = Annotated[str | None, Option(metavar="DURATION", help="Exit after this long without work, such as 10m.")]
Python = Annotated[str | None, Option(metavar="PATH", help="The project's interpreter; by default the active one.")]

NO_SANDBOX_FOR_PROJECTS = (
    "A project's tasks need its worker's environment, settings and services, which a sandbox would hide. "
    "Run this worker in a container, or under a user of its own."
)


def run_worker(options: "Options") -> None:
    from controlplane.celery import app as celery_app

    celery_worker = celery_app.Worker(options=options)
    celery_worker.start()
    raise typer.Exit(celery_worker.exitcode or 0)
