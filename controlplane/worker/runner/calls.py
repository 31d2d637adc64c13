"""Calls the function for one attempt after another, and finds what each call has left running."""

import contextvars
import os
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from . import results, system
from .errors import OwnCode, describe
from .state import ProcessState

if TYPE_CHECKING:
    import asyncio

_CANCEL_TIME = 2.0


class Caller:
    def __init__(self, function: Callable[..., Any], own: OwnCode) -> None:
        self._function, self._own, self._pid = function, own, os.getpid()
        self._state = ProcessState()
        self._threads, self._children = set(threading.enumerate()), system.children()  # these are the import's
        self._loop: asyncio.AbstractEventLoop | None = None
        self._has_stuck_tasks = False

    def call(self, arguments: dict[str, Any], env: dict[str, str]) -> dict[str, Any]:
        """The reply for the worker."""
        reply: dict[str, Any]
        self._state.environment.set(env)
        try:
            reply = {"result": contextvars.copy_context().run(self._result, arguments)}
        except results.InvalidResult as error:
            reply = {"invalid_result": str(error)}
        except SystemExit as error:
            reply = {"exit_code": _exit_code(error)}
        except BaseException as error:
            reply = {"exception": describe(error, self._own)}
        if os.getpid() != self._pid:  # the function has forked, and its child has returned too
            os._exit(reply.get("exit_code", int("exception" in reply)))
        is_restored, threads = self._state.restore(), self._threads_left()
        is_spent = not is_restored or self._has_stuck_tasks or bool(threads or system.children() - self._children)
        names = [thread.name for thread in threads if thread.daemon]  # others are waited for when the process exits
        return reply | {"memory": system.memory(), "is_spent": is_spent, "daemon_threads": names}

    def _result(self, arguments: dict[str, Any]) -> str | None:
        result = self._function(**arguments)
        if isinstance(result, Awaitable):
            result = self._await(result)
        return None if result is None else results.encode(result)

    def _await(self, awaitable: Awaitable[Any]) -> Any:
        """One loop serves all calls, so that a module can keep its sessions and connection pools."""
        import asyncio

        if self._loop is None or self._loop.is_closed():
            self._loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)
        try:
            return self._loop.run_until_complete(awaitable)
        finally:
            # A library's tasks stay: they keep those pools alive.
            left = [task for task in asyncio.all_tasks(self._loop) if any(f in self._own for f in task.get_stack())]
            for task in left:
                task.cancel()
            if left:
                _, stuck = self._loop.run_until_complete(asyncio.wait(left, timeout=_CANCEL_TIME))
                self._has_stuck_tasks = bool(stuck)

    def _threads_left(self) -> list[threading.Thread]:
        """Those that still do an attempt's work. An idle pool, and a library's housekeeping, may stay."""
        left = []
        for thread in set(threading.enumerate()) - self._threads:
            if frame := sys._current_frames().get(thread.ident or 0):
                is_idle = frame.f_globals.get("__name__") == "concurrent.futures.thread"
                if not (thread.daemon or is_idle) or any(each in self._own for each, _ in traceback.walk_stack(frame)):
                    left.append(thread)
        return left


def _exit_code(error: SystemExit) -> int:
    """As the interpreter treats the argument of `sys.exit`."""
    if error.code is None or isinstance(error.code, int):
        return (error.code or 0) % 256
    print(error.code, file=sys.stderr)
    return 1
