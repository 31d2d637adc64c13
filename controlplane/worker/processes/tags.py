"""Tags every process of an attempt with a number, to find those whose environment is gone or unreadable.

The tag is the soft limit on file locks, which Linux does not enforce, passes on through fork, exec and setsid, and
shows to every user. It also stays when the worker dies, unlike a subreaper, and needs no rights, unlike a cgroup.
"""

import os
import re
import resource
import sys
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache

import psutil

from controlplane.worker.clock import clock
from controlplane.worker.processes.procfs import head_of

_RLIMIT_LOCKS = 10  # Python has no name for it
_USUAL = resource.getrlimit(_RLIMIT_LOCKS) if sys.platform == "linux" else (0, 0)
_IS_USABLE = _USUAL[1] == resource.RLIM_INFINITY
_LINE = re.compile(rb"^Max file locks +([0-9]+)", re.MULTILINE)
PER_WORKER = 2**30
_POLL = 0.0002
_STUCK_AFTER = 0.5


def of(marker: str) -> range:
    """The one tag for an attempt's result file, or all of a worker's tags for the folder of those files."""
    folder, _, name = marker.rpartition(os.sep)
    first = _first_of(folder)
    if not name:
        return range(first, first + PER_WORKER)
    tag = first + int(name.removesuffix(".json").rpartition("-")[2]) % PER_WORKER
    return range(tag, tag + 1)


@lru_cache(maxsize=16)
def _first_of(folder: str) -> int:
    return 2**62 + zlib.crc32(os.fsencode(folder)) * PER_WORKER


def for_fork(marker: str) -> dict[str, int] | None:
    """The limit with which a process tags itself, if the worker is not its parent."""
    return {"resource": _RLIMIT_LOCKS, "value": of(marker).start} if _IS_USABLE else None


def read(pid: int) -> int:
    """The process's tag, or 0."""
    if _IS_USABLE:
        try:
            return max(0, resource.prlimit(pid, _RLIMIT_LOCKS)[0])  # no limit is -1
        except ProcessLookupError:
            return 0
        except OSError:
            pass  # another user's process: only /proc shows its limits, which is far slower
    with suppress(OSError):
        if found := _LINE.search(head_of(f"/proc/{pid}/limits")):
            return int(found[1])
    return 0


class _Spawn:
    """A process start that is in progress on one thread."""

    def __init__(self, tag: int) -> None:
        self.tag, self.thread, self.check_at = tag, threading.get_native_id(), clock() + _STUCK_AFTER
        self.in_progress = threading.Lock()
        self.in_progress.acquire()

    def await_fork(self) -> None:
        """Wait for the fork only. The exec takes far longer, and may hang on a dead file server."""
        while self.in_progress.locked() and not (self.tag and self._has_forked()):
            if self.in_progress.acquire(timeout=_POLL):
                return

    def _has_forked(self) -> bool:
        try:
            children = [int(pid) for pid in head_of(f"/proc/self/task/{self.thread}/children").split()]
        except OSError:  # some kernels lack that file, and the other way is slow
            if clock() < self.check_at:
                return False
            self.check_at = clock() + _STUCK_AFTER
            children = [child.pid for child in psutil.Process().children()]
        return any(read(child) == self.tag for child in children)


class _Tagger:
    """Sets the worker's own limit for a child to inherit. Setting the child's later would miss its first forks.

    All threads share that limit, so they fork one at a time.
    """

    def __init__(self) -> None:
        self._queue, self._setting = threading.Lock(), threading.Lock()
        self._latest: _Spawn | None = None

    @contextmanager
    def tagged(self, marker: str) -> Iterator[None]:
        """The one process that is started in this block has the marker's tag; with no marker, it has none."""
        if not _IS_USABLE:
            yield
            return
        start = _Spawn(of(marker).start if marker else 0)
        with self._queue:
            if previous := self._latest:
                previous.await_fork()
            with self._setting:
                resource.setrlimit(_RLIMIT_LOCKS, (start.tag, resource.RLIM_INFINITY) if start.tag else _USUAL)
                self._latest = start
        try:
            yield
        finally:
            with self._setting:
                if self._latest is start:
                    self._latest = None
                    resource.setrlimit(_RLIMIT_LOCKS, _USUAL)
            start.in_progress.release()


starting = _Tagger().tagged
