"""The handler for a Django site. The site's backend makes the TaskResult and sends the signals."""

import difflib
import inspect
import json
from contextlib import suppress
from importlib import import_module
from typing import Any

from .. import results, worker_calls
from ..errors import OwnCode, describe
from ..handler import Fields, Handler
from . import setup

_DEEPEST = 32  # as the server allows
_CALLERS = ("mulligan", "django", "django_tasks", "asgiref", "concurrent")


class DjangoHandler(Handler):
    def __init__(self, settings: str, alias: str, *queues: str) -> None:
        site = setup.set_up(settings)
        self.own = OwnCode(site.SETTINGS_MODULE or "")
        self._backends = setup.find_backends(site, alias)
        self._backend = self._backends[alias or next(iter(self._backends))]
        self._tasks: dict[str, Any] = self._backend.declared_tasks()
        setup.check()
        self._notes: list[str] = []
        self._queues = self._served(queues, [self._backend] if alias else list(self._backends.values()))
        self._db, self._caches = import_module("django.db"), import_module("django.core.cache")
        self._close_all_connections()

    def command(self, name: str, arguments: Any) -> object:
        tasks = {
            path: {"queue": task.queue_name, "description": (inspect.getdoc(task.func) or "").partition("\n")[0][:200]}
            for path, task in self._tasks.items()
        }
        return {"label": self._backend.mulligan_project, "tasks": tasks, "queues": self._queues, "notes": self._notes}

    def call(self, target: str, arguments: Fields, envelope: str) -> Fields:
        if (task := self._tasks.get(target)) is None:  # it was assigned just before a reload
            raise LookupError(f"The site no longer declares the task {target}.")
        told, backend, reply = json.loads(envelope), self._backends.get(task.backend, self._backend), {}

        def is_final(error: BaseException) -> bool:
            reply["exception"] = describe(_from_the_task_on(error), self.own)
            with suppress(OSError):
                return bool(worker_calls.call("judge", exception=reply["exception"], error=""))
            return False

        self._db.reset_queries()
        self._db.close_old_connections()
        try:
            job = told["job"] | {"params": arguments}
            return {"result": backend.run_attempt(task, job, told["attempts"], _encode, is_final)}
        except BaseException:
            if not reply:
                raise
            return reply
        finally:
            self._end_as_a_request()

    def _end_as_a_request(self) -> None:
        try:
            self._db.close_old_connections()
            self._caches.close_caches()
        except Exception:  # no fault of the task, which has ended
            self.is_spent = True

    def _close_all_connections(self) -> None:
        """Those that the import has opened, which forks would share."""
        for connection in self._db.connections.all(initialized_only=True):
            connection.close()
            if connection.alias in getattr(connection, "_connection_pools", ()):  # to ask for its pool would open one
                connection.close_pool()
        self._caches.close_caches()

    def _served(self, given: tuple[str, ...], backends: list[Any]) -> list[str]:
        known = sorted({name for backend in backends for name in backend.queues})
        if not all(backend.queues for backend in backends):  # Django then allows any name
            return list(given) or sorted({"default", *known, *(task.queue_name for task in self._tasks.values())})
        for name in (name for name in given if name not in known):  # no error, since a policy may re-put tasks there
            similar = "".join(f' Did you mean "{other}"?' for other in difflib.get_close_matches(name, known, 1))
            self._notes.append(f'The site cannot enqueue to "{name}", which is not among its QUEUES.{similar}')
        return list(given) or known


def _from_the_task_on(error: BaseException) -> BaseException:
    """Without the frames that lead to the task, which are the same for all."""
    start = error.__traceback__
    while start and str(start.tb_frame.f_globals.get("__name__")).partition(".")[0] in _CALLERS:
        start = start.tb_next
    return error.with_traceback(start or error.__traceback__)


def _encode(value: object) -> str | None:
    """Refuses here all that the worker would, since `task_finished` is about to tell of a success."""
    try:
        text = results.encode(value)
        stored = json.loads(text or "null")  # in which the keys 1 and "1" are one
        _check(stored, _DEEPEST)
        return results.encode(stored)
    except results.InvalidResult as error:
        raise ValueError(f"The task's return value cannot be stored: {error}") from None


def _check(value: object, levels: int) -> None:
    if isinstance(value, str) and "\0" in value:
        raise results.InvalidResult("it holds a NUL.")
    if isinstance(value, dict | list):
        if not levels:
            raise results.InvalidResult(f"it is nested more than {_DEEPEST} levels deep.")
        for child in (*value, *value.values()) if isinstance(value, dict) else value:
            _check(child, levels - 1)
