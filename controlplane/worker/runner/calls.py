"""Makes one call after another, and finds what each has left running."""

import contextvars
import os
import sys
import threading
import traceback
from concurrent.futures import thread as thread_pool

from . import results, system
from .errors import describe
from .handler import OWN_PROCESS_COMMANDS, Fields, Handler
from .state import ProcessState


class Caller:
    def __init__(self, handler: Handler) -> None:
        self._handler = handler
        self._state: ProcessState | None = None  # none before this process's first call
        self._threads: set[threading.Thread] = set()
        self._children: set[str] = set()

    def call(self, request: Fields) -> Fields:
        """The reply for the worker."""
        cpu_before, peak_before = system.cpu_seconds(), system.peak_memory()
        runs_no_tasks = request["command"] in OWN_PROCESS_COMMANDS
        state, pid = self._state or self._prepare(runs_no_tasks), os.getpid()
        state.environment.set(request["env"])
        reply: Fields
        try:
            reply = contextvars.copy_context().run(self._run, request)
        except results.InvalidResult as error:
            reply = {"invalid_result": str(error)}
        except SystemExit as error:
            reply = {"exit_code": _exit_code(error)}
        except BaseException as error:
            reply = {"exception": describe(error, self._handler.own)}
        if os.getpid() != pid:  # the function has forked, and its child has returned too
            os._exit(reply.get("exit_code", int("exception" in reply)))
        is_restored, threads = state.restore(), self._threads_left()
        is_spent = not is_restored or self._handler.is_spent or bool(threads or system.children() - self._children)
        is_spent |= runs_no_tasks
        names = [thread.name for thread in threads if thread.daemon]  # others are waited for when the process exits
        used = {"memory": system.memory(), "cpu_before": cpu_before, "cpu_seconds": system.cpu_seconds()}
        if (peak := system.peak_memory()) > peak_before:
            used["peak_memory"] = peak
        return reply | used | {"is_spent": is_spent, "daemon_threads": names}

    def _prepare(self, runs_no_tasks: bool) -> ProcessState:
        if not runs_no_tasks:
            self._handler.prepare_process()
        self._threads, self._children = set(threading.enumerate()), system.children()  # no attempt has started these
        self._state = ProcessState()
        return self._state

    def _run(self, request: Fields) -> Fields:
        if command := request["command"]:
            return {"result": results.encode(self._handler.command(command, request["arguments"]))}
        return self._handler.call(request["target"], request["arguments"], request["envelope"])

    def _threads_left(self) -> list[threading.Thread]:
        return [thread for thread in set(threading.enumerate()) - self._threads if self._works_for_an_attempt(thread)]

    def _works_for_an_attempt(self, thread: threading.Thread) -> bool:
        """An idle pool, and a library's housekeeping, do not."""
        if (frame := sys._current_frames().get(thread.ident or 0)) is None:
            return False
        if isinstance(thread, threading.Timer) and thread.finished.is_set():  # cancelled, and about to end
            return False
        own, is_idle = self._handler.own, frame.f_code is thread_pool._worker.__code__
        is_own = own.defines(getattr(thread, "function", None)) or any(f in own for f, _ in traceback.walk_stack(frame))
        return is_own or not (thread.daemon or is_idle)


def _exit_code(error: SystemExit) -> int:
    """As the interpreter treats the argument of `sys.exit`."""
    if error.code is None or isinstance(error.code, int):
        return (error.code or 0) % 256
    print(error.code, file=sys.stderr)
    return 1
