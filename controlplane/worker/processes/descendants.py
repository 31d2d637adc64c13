"""Finding and signalling every process that a program started."""

import os
import signal
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

import psutil

from controlplane.worker.processes import tags

# Differs for each attempt, so it finds a descendant that has left the session and lost its parent.
MARKER = "MULLIGAN_RESULT_FILE"


def all_pids() -> Iterator[int]:
    """Every pid. They are listed repeatedly, since a daemon may fork and exit between listing and inspection."""
    seen = {0}
    for _ in range(4):
        if not (new := [pid for pid in psutil.pids() if pid not in seen]):
            return
        seen.update(new)
        yield from new


def find(sessions: Collection[int], marker: str | tuple[str, ...] = "", worker: int = 0) -> list[psutil.Process]:
    """The live processes in the sessions, or with the tag or the marker, and their descendants.

    A folder as marker stands for all the markers in it. The worker has a tag while it starts a program, and is spared.
    """
    markers = (marker,) if marker and isinstance(marker, str) else tuple(marker)
    wanted = [tags.of(each) for each in markers]
    found: dict[int, psutil.Process] = {}
    children: dict[int, list[psutil.Process]] = {}
    for pid in all_pids():
        if pid in (worker, os.getpid()):
            continue
        with suppress(OSError, psutil.Error):
            process = psutil.Process(pid)
            children.setdefault(process.ppid(), []).append(process)
            if os.getsid(pid) in sessions or (markers and _is_marked(process, markers, wanted)):
                found[pid] = process
    parents = list(found)
    while parents:
        for child in children.pop(parents.pop(), []):
            found.setdefault(child.pid, child)
            parents.append(child.pid)
    return alive(found.values())


def _is_marked(process: psutil.Process, markers: tuple[str, ...], wanted: list[range]) -> bool:
    tag = tags.read(process.pid)
    return any(tag in each for each in wanted) or process.environ().get(MARKER, "").startswith(markers)


def alive(processes: Iterable[psutil.Process]) -> list[psutil.Process]:
    """Drop the dead and zombies, which stay for ever in a container with no init. A zombie with threads runs."""
    found = []
    for process in processes:
        with suppress(psutil.Error):
            if process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1):
                found.append(process)
    return found


def names(processes: Iterable[psutil.Process]) -> list[str]:
    found = []
    for process in processes:
        with suppress(psutil.Error):
            found.append(process.name())
    return found


def any_in_session(processes: Iterable[psutil.Process], session: int) -> bool:
    for process in processes:
        with suppress(OSError):
            if os.getsid(process.pid) == session:
                return True
    return False


def send(processes: Iterable[psutil.Process], signum: int) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(signum)


def kill_all(
    sessions: Collection[int], marker: str | tuple[str, ...] = "", known: Iterable[psutil.Process] = (), worker: int = 0
) -> None:
    """Kill in rounds until none is left, since a process may fork between being found and being killed."""
    targets = alive(known)
    for _ in range(200):
        targets = [*alive(targets), *find(sessions, marker, worker)]
        if not targets:
            return
        for session in sessions:
            with suppress(OSError):
                os.killpg(session, signal.SIGKILL)
        send(targets, signal.SIGKILL)
        time.sleep(0.01)
