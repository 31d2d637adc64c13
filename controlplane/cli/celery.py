"""`mulligan celery`, which takes the place of `celery worker`."""

import os
import re
import socket
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option
from typer.core import TyperCommand

from controlplane.cli import worker_flags as flags
from controlplane.cli.common import connect
from controlplane.cli.local_function import users_python
from controlplane.core.parsing.errors import FieldErrors

app = typer.Typer()
_going_back = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

TAKES_CELERY_FLAGS = {"ignore_unknown_options": True, "allow_extra_args": True, "help_option_names": ["-h", "--help"]}
# Celery's flags that come before the word `worker`, with the number of values that each takes.
_GLOBAL = {"-b": 1, "--broker": 1, "--result-backend": 1, "--loader": 1, "--config": 1, "--skip-checks": 0}
_GLOBAL |= {"-C": 0, "--no-color": 0, "-q": 0, "--quiet": 0}
_BY_SERVICE_MANAGER = "Let a service manager, such as systemd, do that."
_REFUSED = {
    **dict.fromkeys(("-D", "--detach", "--pidfile", "--uid", "--gid", "--umask", "--executable"), _BY_SERVICE_MANAGER),
    **dict.fromkeys(("--purge", "--discard"), "Run `celery purge` first, and cancel waiting jobs on the Jobs page."),
    **dict.fromkeys(("--sandbox", "--mount", "--hide"), flags.NO_SANDBOX_FOR_PROJECTS),
}
_AHEAD = "Short tasks are sent ahead by themselves; see --no-lookahead."
# With the number of values, and what takes its place.
_IGNORED = {
    **dict.fromkeys(("-O", "--optimization"), (1, _AHEAD)),
    "--disable-prefetch": (0, _AHEAD),
    **dict.fromkeys(
        ("-f", "--logfile"), (1, "Each attempt has a log of its own, and the worker logs to standard error.")
    ),
    **dict.fromkeys(("--without-gossip", "--without-mingle"), (0, "Workers hear only from Mulligan's scheduler.")),
}


class CeleryFlagsCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parts -linfo, which would otherwise be read as -l -i -n fo."""
        parted = [[word[:2], word[2:]] if re.match("-[lPOfXIbsSQcn].", word) else [word] for word in args]
        return super().parse_args(ctx, [word for words in parted for word in words])


class _Command(CeleryFlagsCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """As with Celery's own subcommands, -A may come first."""
        at = 2 if args[:1] in (["-A"], ["--app"]) else 1 if args and re.match("-A|--app=", args[0]) else 0
        if args[at : at + 1] == ["hand-back"]:
            _going_back([*args[:at], *args[at + 1 :]], f"{ctx.command_path} hand-back")
        return super().parse_args(ctx, args)


@app.command(cls=_Command, context_settings=TAKES_CELERY_FLAGS)
def celery(
    context: typer.Context,
    project: Annotated[str, Option("-A", "--app", envvar="CELERY_APP", help="The Celery app, as for `celery -A`.")],
    python: flags.Python = None,
    queues: Annotated[str | None, Option("-Q", "--queues", metavar="A,B", help="By default the app's own.")] = None,
    slots: Annotated[int | None, Option("-c", "--concurrency", "--slots", help="Tasks at once.")] = None,
    name: Annotated[str | None, Option("-n", "--hostname", "--name", help="By default celery@HOST.")] = None,
    autoscale: Annotated[str | None, Option(hidden=True)] = None,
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
) -> None:
    """Run a Celery project's tasks, in place of `celery worker`.

    It also takes that command's other flags, such as -l, --time-limit and --max-tasks-per-child.
    To go back to Celery's own workers, see `mulligan celery hand-back --help`.
    """
    env = dict(os.environ)  # before Mulligan's own Celery is set up, which removes CELERY_*
    from celery.utils.nodenames import default_nodename, host_format

    from controlplane.worker.directory import free_name
    from controlplane.worker.options import Project, read_options

    before, after, notes = sort_flags(context.args)
    if autoscale:
        slots = int(most) if (most := autoscale.partition(",")[0]).isdecimal() else slots
        notes.append("--autoscale sets only the slots. Processes start on demand, and end after process.idle_timeout.")
    node = host_format(default_nodename(name)) if name else free_name("celery", socket.gethostname())
    after += ["-n", node, *(["-Q", queues] if queues else []), *(["-c", str(slots)] if slots else [])]
    arguments = ["-A", project, *before, "worker", *after]
    options = read_options(
        name=host_format(name) if name and not name.startswith("@") and not name.endswith("@") else node,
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
        idle_exit=idle_exit,
        project=Project("celery", arguments, users_python(python), env, slots is not None, notes),
    )
    flags.run_worker(options)


@_going_back.command(context_settings={"help_option_names": ["-h", "--help"]})
def hand_back(
    project: Annotated[str, Option("-A", "--app", envvar="CELERY_APP", help="The Celery app, as for `celery -A`.")],
    python: flags.Python = None,
    queues: Annotated[str, Option("-Q", "--queues", metavar="A,B", help="By default all of the broker's.")] = "",
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what it would do.")] = False,
    workdir: Annotated[Path, Option(metavar="DIR", exists=True, file_okay=False, help="The project's.")] = Path(),
    broker: Annotated[str | None, Option("-b", "--broker", help="As for `celery`.")] = None,
    result_backend: Annotated[str | None, Option(help="As for `celery`.")] = None,
    config: Annotated[str | None, Option(help="As for `celery`.")] = None,
) -> None:
    """Publish a Celery project's waiting jobs to its broker again, for Celery's own workers.

    Stop its Mulligan workers first. It takes an admin's token, and can be run again.
    The exit code is 1 if jobs are left for another run.
    """
    env = dict(os.environ)
    from controlplane.cli.hand_back import HandBack
    from controlplane.cli.project_process import ProjectProcess

    given = {"--broker": broker, "--result-backend": result_backend, "--config": config}
    before = [f"{flag}={value}" for flag, value in given.items() if value]
    arguments = ["celery", "-A", project, *before, "worker", "-n", "hand-back@%h"]
    with connect() as client, closing(ProjectProcess(users_python(python), arguments, workdir, env)) as process:
        going_back = HandBack(client, process, [name.strip() for name in queues.split(",") if name.strip()])
        if dry_run:
            going_back.rehearse()
        elif not going_back.run():
            raise typer.Exit(1)


def sort_flags(given: list[str]) -> tuple[list[str], list[str], list[str]]:
    """Celery's flags for before and after the word `worker`, and a note on each that has no effect."""
    before, after, notes = list[str](), list[str](), list[str]()
    errors, words = FieldErrors(), iter(given)
    for word in words:
        flag = word.partition("=")[0]
        count = _GLOBAL.get(flag, _IGNORED.get(flag, (0,))[0])
        whole = [word, *([next(words, "")] if count and word == flag else [])]
        if flag in _REFUSED:
            errors.add(flag, f"This cannot be honoured. {_REFUSED[flag]}")
        elif flag in _IGNORED:
            notes.append(f"{flag} has no effect. {_IGNORED[flag][1]}")
        elif flag in _GLOBAL:
            before += whole
        elif word.removeprefix("--pool=") in ("gevent", "eventlet"):
            errors.add(
                "--pool", "This cannot be honoured: each task runs in a process. Leave it out, and give a lower -c."
            )
        elif word != "worker" or after:
            after.append(word)
    errors.raise_any()
    return before, after, notes
