"""The handler for a Celery app. Its import is what `celery worker` does before it starts its pool."""

import atexit
import os
from importlib.util import find_spec
from typing import Any

from ..errors import OwnCode
from ..handler import Fields, Handler, Refused


class CeleryHandler(Handler):
    def __init__(self, *arguments: str) -> None:
        """They are those of the `celery` command."""
        if not find_spec("celery"):
            raise Refused("Its Python has no Celery. Name the project's own with --python.")
        from . import declaration, setup, tracing

        self._worker = setup.build_worker(arguments)
        self._declaration = declaration.of(self._worker)
        self.own, self.expects_fork = OwnCode(self._worker.app.main or ""), setup.is_prefork(self._worker)
        self._tracer, self._pid = tracing.Tracer(self._worker, self.own), os.getpid()

    def prepare_process(self) -> None:
        if os.getpid() != self._pid:  # Celery's own forks run none of their parent's exit handlers
            atexit._clear()
            atexit.register(os._exit, 0)
        self._tracer.prepare_process()

    def call(self, target: str, arguments: Fields, envelope: str) -> Fields:
        return self._tracer.run(target, arguments, envelope)

    def command(self, name: str, arguments: Any) -> object:
        from . import hand_back, intake, settlement

        if name in hand_back.COMMANDS:
            return hand_back.COMMANDS[name](self._worker.app, arguments)
        if name == "intake":
            intake.serve(self._worker, **arguments)
        elif name == "settle":
            settlement.settle(self._worker, self._tracer, arguments)
        return self._declaration if name == "declare" else None
