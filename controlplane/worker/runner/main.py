"""The life of a function's process: it imports the module, and then serves calls or forks processes that do."""

import difflib
import faulthandler
import importlib
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import forking, system
from .calls import Caller
from .connection import Connection
from .errors import OwnCode, describe


def main(target: str) -> None:
    connection = Connection(os.dup(0))
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    faulthandler.enable()
    _log_by_default()
    sys.argv[:] = [target]
    sys.path.insert(0, str(Path.cwd()))
    system.adopt_orphans()

    own, open_before = OwnCode(target), system.descriptors()
    try:
        function = _load(target)
    except Exception as error:
        connection.send(exception=describe(error, own))
        return
    connection.send(memory=system.memory(), cannot_fork=forking.obstacle(open_before))

    caller = None
    while request := connection.receive():
        if "arguments" in request:
            caller = caller or Caller(function, own)
            connection.send(**caller.call(request["arguments"], request["env"]))
        elif "reap" in request:
            connection.send(exit_code=forking.reap(request["reap"]))
        else:
            connection = forking.fork(connection, request)


def _load(target: str) -> Callable[..., Any]:
    module, _, path = target.partition(":")
    found: Any = importlib.import_module(module)
    for name in path.split("."):
        if not hasattr(found, name):
            similar = "".join(f" Did you mean {other}?" for other in difflib.get_close_matches(name, dir(found), 1))
            raise ImportError(f"Module {module} has no function {path}.{similar}")
        found = getattr(found, name)
    if not callable(found):
        raise TypeError(f"{target} is of type {type(found).__name__}, and cannot be called.")
    return found  # type: ignore[no-any-return]


def _log_by_default() -> None:
    """Show INFO and above. With no handler on the root logger, the app's own `basicConfig` still takes effect."""
    logging.root.setLevel(logging.INFO)
    if handler := logging.lastResort:
        handler.setLevel(logging.NOTSET)
        handler.setFormatter(logging.Formatter("%(levelname)s %(name)s: %(message)s"))
