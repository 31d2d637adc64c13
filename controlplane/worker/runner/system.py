"""What the operating system knows of this process. Off Linux, it knows less."""

import os
import resource
import sys
import time
from contextlib import suppress
from pathlib import Path

try:
    import ctypes

    libc: ctypes.PyDLL | None = ctypes.PyDLL(None)
except ImportError:  # a Python that was built without libffi
    libc = None

_SELF = Path("/proc/self")
_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Become the parent of every descendant that loses its own, so that `children` also finds a daemon."""
    if libc and sys.platform == "linux":
        libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def children() -> set[str]:
    """Their ids, zombies included. Where those cannot be read, one empty id stands for them."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except (ChildProcessError, AttributeError):
        return set()
    return set(_of_each_thread("children").split()) or {""}


def thread_names() -> list[str]:
    """Of all threads, also those that Python did not start."""
    return _of_each_thread("comm").splitlines()


def _of_each_thread(name: str) -> str:
    found = ""
    for path in _SELF.glob(f"task/*/{name}"):
        with suppress(OSError):  # it has ended meanwhile
            found += path.read_text(errors="replace")
    return found


def descriptors() -> dict[int, str]:
    """The open files, each with its path."""
    found = {}
    for link in list(_SELF.glob("fd/*")):
        with suppress(OSError):  # the one that listed the folder
            found[int(link.name)] = str(link.readlink())
    return found


def cpu_seconds() -> float:
    """Of all its threads, and of the children that it has waited for."""
    reaped = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + reaped.ru_utime + reaped.ru_stime


def peak_memory() -> int:
    """The largest resident size that it has had, in bytes."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def memory() -> int:
    """The resident size in bytes."""
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    descriptor = os.open("/proc/self/statm", os.O_RDONLY)
    try:
        return int(os.read(descriptor, 128).split()[1]) * resource.getpagesize()
    finally:
        os.close(descriptor)
