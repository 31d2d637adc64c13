"""The life of a runner: it imports the code, and then serves calls or forks processes that do."""

import faulthandler
import importlib
import logging
import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path

from . import forking, system
from .calls import Caller
from .connection import Connection
from .errors import OwnCode, describe
from .handler import Handler, Refused

_HANDLERS = {
    "function": ".function:FunctionHandler",
    "celery": ".celery.handler:CeleryHandler",
    "django": ".django_site.handler:DjangoHandler",
}


def main(loaded_at_start: set[str], kind: str, *arguments: str) -> None:
    connection = Connection(os.dup(0))
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    faulthandler.enable()
    _log_by_default()
    system.adopt_orphans()

    module, _, name = _HANDLERS[kind].partition(":")
    sys.argv[:] = arguments
    _put_first(str(Path.cwd()), loaded_at_start)
    check = forking.ForkCheck()
    try:
        with check:
            handler: Handler = getattr(importlib.import_module(module, __package__), name)(*arguments)
    except Refused as error:
        connection.send(refusal=str(error))
    except Exception as error:
        connection.send(exception=describe(error, OwnCode(arguments[0])))
    else:
        obstacle = "" if handler.expects_fork and sys.platform == "linux" else check.obstacle(handler.own)
        connection.send(memory=system.memory(), cannot_fork=obstacle, cpu_seconds=system.cpu_seconds())
        _serve(connection, handler)


def _serve(connection: Connection, handler: Handler) -> None:
    caller = Caller(handler)
    while request := connection.receive():
        if "arguments" in request:
            connection.send(**caller.call(request))
        elif "reap" in request:
            connection.send(**forking.reap(request["reap"]))
        else:
            connection = forking.fork(connection, request)


def _put_first(folder: str, loaded_at_start: set[str]) -> None:
    """As `python -m` does. A module that the runner has imported must not hide the user's own of that name."""
    sys.path.insert(0, folder)
    for name in sys.modules.keys() - loaded_at_start:
        if (spec := PathFinder.find_spec(name.partition(".")[0], [folder])) and spec.origin:
            del sys.modules[name]


def _log_by_default() -> None:
    """Show INFO and above. With no handler on the root logger, the app's own `basicConfig` still takes effect."""
    logging.root.setLevel(logging.INFO)
    if handler := logging.lastResort:
        handler.setLevel(logging.NOTSET)
        handler.setFormatter(logging.Formatter("%(levelname)s %(name)s: %(message)s"))
