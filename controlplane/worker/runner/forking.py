"""Forks processes from one that has imported the module. They start at once, and share its memory."""

import atexit
import gc
import logging
import os
import resource
import signal
import sys
import threading
import time
import weakref
from types import FrameType
from typing import Any

from . import system
from .connection import Connection
from .errors import OwnCode

_STATELESS_FILES = (os.devnull, "/dev/urandom", "/dev/random")
_FORK_AWARE_THREAD = "jemalloc_bg_thd"  # pyarrow starts it, and so pandas
_THREAD_EXIT_TIME = 0.05


class ForkCheck:
    """Watches an import, to tell afterwards whether a fork is safe.

    A fork has none of its parent's threads, though it has their locks. It shares connections, GPU contexts and the
    positions in files with its siblings. And it runs the same exit handlers, while they may still be working.
    """

    def __enter__(self) -> None:
        self._open_before, self._register = system.descriptors(), atexit.register
        self._registered_from: list[FrameType] = []
        atexit.register = self._note_exit_handler

    def __exit__(self, *error: object) -> None:
        atexit.register = self._register

    def _note_exit_handler(self, *arguments: Any, **options: Any) -> Any:
        self._registered_from.append(sys._getframe(1))
        return self._register(*arguments, **options)

    def obstacle(self, own: OwnCode) -> str:
        """Why a fork would not be safe, to follow "its import"; empty if it is."""
        if sys.platform != "linux":
            return "ran on another system than Linux"
        if threading.active_count() > 1:
            return "started a thread"
        if system.children():
            return "started a process"
        if any(frame in own for frame in self._registered_from):
            return "registered an exit handler"
        self._registered_from.clear()
        gc.collect()
        for descriptor, path in system.descriptors().items() - self._open_before.items():
            if path not in _STATELESS_FILES and descriptor not in _log_files():
                return f"left {path} open"
        return "started a thread" if _has_threads() and _keeps_threads_through_a_fork() else ""


def _log_files() -> set[int]:
    """Their handlers flush each record, and all forks can write to the end."""
    loggers = (logging.root, *logging.root.manager.loggerDict.values())
    handlers = (handler for logger in loggers for handler in getattr(logger, "handlers", ()))
    return {
        handler.stream.fileno() for handler in handlers if isinstance(handler, logging.FileHandler) and handler.stream
    }


def _has_threads() -> bool:
    return sum(name != _FORK_AWARE_THREAD for name in system.thread_names()) > 1


def _keeps_threads_through_a_fork() -> bool:
    """A library that is prepared for forks, such as NumPy's OpenBLAS, ends its threads before one."""
    if not (pid := os.fork()):
        os._exit(0)
    os.kill(pid, signal.SIGKILL)  # it may be stuck on a lock
    reap(pid)
    deadline = time.monotonic() + _THREAD_EXIT_TIME
    while _has_threads() and time.monotonic() < deadline:
        time.sleep(0.001)
    return _has_threads()


def fork(connection: Connection, request: dict[str, Any]) -> Connection:
    """Returns in both processes, with the connection that each goes on with."""
    gc.freeze()  # or the first collection would copy every page
    if os.fork():
        for descriptor in request["descriptors"]:
            os.close(descriptor)
        return connection

    connection.close()
    os.setsid()
    if tag := request["tag"]:
        resource.setrlimit(tag["resource"], (tag["value"], resource.RLIM_INFINITY))
    system.adopt_orphans()
    control, *pipes = request["descriptors"]
    for number, pipe in enumerate(pipes, start=1):
        os.dup2(pipe, number)
        os.close(pipe)
    # What the import made, such as a temporary folder, is its parent's to clean up.
    for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
        finalizer.detach()
    atexit.register(gc.unfreeze)  # so that files in cycles are flushed too
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()  # as `random` does by itself; or all forks would draw the same numbers
    own = Connection(control)
    own.send(pid=os.getpid())
    return own


def reap(pid: int) -> dict[str, float]:
    """The reply about a fork that has ended: its exit code or minus its signal, and its CPU time."""
    try:
        _, status, usage = os.wait4(pid, 0)
    except ChildProcessError:  # the app ignores SIGCHLD
        return {}
    return {"exit_code": os.waitstatus_to_exitcode(status), "cpu_seconds": usage.ru_utime + usage.ru_stime}
