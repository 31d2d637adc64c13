"""Finding and signalling every process that a program started."""

import os
import signal
import time
from collections.abc import Collection, Iterable
from contextlib import suppress

import psutil

# Differs for each attempt, so it finds a descendant that has left the session and lost its parent.
MARKER = "MULLIGAN_RESULT_FILE"


def in_sessions(sessions: Collection[int]) -> list[psutil.Process]:
    found = []
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if pid and os.getsid(pid) in sessions:
                found.append(psutil.Process(pid))
    return found


def members(sessions: Collection[int], marker: str | tuple[str, ...] = "") -> list[psutil.Process]:
    """The live processes in the sessions or whose marker begins as given, with their descendants."""
    found = {process.pid: process for process in in_sessions(sessions)}
    children: dict[int, list[psutil.Process]] = {}
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            process = psutil.Process(pid)
            children.setdefault(process.ppid(), []).append(process)
            if marker and pid not in found and process.environ().get(MARKER, "").startswith(marker):
                found[pid] = process
    parents = list(found)
    while parents:
        for child in children.pop(parents.pop(), []):
            found.setdefault(child.pid, child)
            parents.append(child.pid)
    found.pop(os.getpid(), None)
    return alive(found.values())


def alive(processes: Iterable[psutil.Process]) -> list[psutil.Process]:
    """Without zombies, which stay for ever in a container that has no init."""
    found = []
    for process in processes:
        with suppress(psutil.Error):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def send(processes: Iterable[psutil.Process], signum: int) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(signum)


def kill_all(
    sessions: Collection[int], marker: str | tuple[str, ...] = "", known: Iterable[psutil.Process] = ()
) -> None:
    """Look again after each round, since a process may fork between being found and being killed."""
    doomed = alive(known)
    for _ in range(200):
        doomed = [*alive(doomed), *members(sessions, marker)]
        if not doomed:
            return
        for session in sessions:
            with suppress(OSError):
                os.killpg(session, signal.SIGKILL)
        send(doomed, signal.SIGKILL)
        time.sleep(0.01)
