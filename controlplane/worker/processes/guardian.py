"""A small process that kills its parent's programs when the parent dies, even by SIGKILL.

It reads lines from a pipe that only the parent holds, so the end of the pipe is the end of the parent. PDEATHSIG would
miss grandchildren, and exists only on Linux. It also kills exclusive attempts when the lease ends, since the parent
may be frozen.

    +[SESSION] [MARKER] watch it; with a marker, it is exclusive
    -SESSION            forget it, but not its marker
    ~ MARKER            forget the marker
    @TIME               the lease now ends then
"""

import json
import logging
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from controlplane.worker import scratch
from controlplane.worker.clock import clock
from controlplane.worker.processes import descendants, tags

logger = logging.getLogger(__name__)

_TICK = 0.08
_REST = 0.02  # or a busy worker would wake it twice for every attempt


class Guardian:
    def __init__(self, marker: str = "", keep_open: Sequence[int] = (), directory: Path | None = None) -> None:
        """`keep_open` are locks that must not be released until the programs are gone.

        The scratch folders in a worker's `directory` are removed after that.
        """
        self._marker, self._directory = marker, directory
        self._keep_open = keep_open
        self._sessions: dict[int, str] = {}  # the line that was sent for each
        self._exclusive: set[str] = set()
        self._lease = "@-inf"
        self._lock = threading.Lock()
        self._process = self._spawn()

    def watch(self, session: int, exclusive_marker: str = "") -> None:
        with self._lock:
            self._sessions[session] = line = f"+{session} {exclusive_marker and json.dumps(exclusive_marker)}"
            self._exclusive.update([exclusive_marker] if exclusive_marker else [])
            self._send(line)

    def forget(self, session: int) -> None:
        with self._lock:
            self._sessions.pop(session, None)
            self._send(f"-{session}")

    def forget_exclusive(self, marker: str) -> None:
        with self._lock:
            self._exclusive.discard(marker)
            self._send(f"~ {json.dumps(marker)}")

    def extend_lease(self, until: float) -> None:
        with self._lock:
            self._lease = f"@{until}"
            self._send(self._lease)

    def revive(self) -> None:
        with self._lock:
            if self._process.poll() is not None:
                logger.warning("The guardian process died; starting another.")
                self._process.communicate()
                self._process = self._spawn()
                markers = [f"+ {json.dumps(marker)}" for marker in self._exclusive]
                for line in (self._lease, *self._sessions.values(), *markers):
                    self._send(line)

    def close(self) -> None:
        with self._lock:
            self._process.communicate()

    def _spawn(self) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-P", "-m", __name__, self._marker, str(os.getpid()), str(self._directory or "")]
        with tags.starting(""):
            return subprocess.Popen(
                command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True, pass_fds=self._keep_open
            )

    def _send(self, line: str) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError, ValueError):  # `revive` repeats it to the next guardian
            self._process.stdin.write(f"{line}\n".encode())


def _guard(marker: str, parent: int) -> None:
    # A service manager signals every process of the unit, and the parent may then drain for hours.
    for signum in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(signum, signal.SIG_IGN)
    sessions: dict[int, str] = {}
    exclusive: set[str] = set()
    lease, unread = float("-inf"), b""
    while True:
        # In ticks, because select's own clock stops while the machine sleeps.
        if select.select([0], [], [], _TICK if exclusive else None)[0]:
            if not (data := os.read(0, 2**16)):
                break
            *lines, unread = (unread + data).split(b"\n")
            for verb, number, detail in (_parse(line.decode()) for line in lines):
                if verb == "@":
                    lease = float(number)
                elif verb == "+":
                    sessions |= {int(number): detail} if number else {}
                    exclusive |= {detail} if detail else set()
                elif verb == "-":
                    sessions.pop(int(number), None)
                else:
                    exclusive.discard(detail)
        if exclusive and clock() >= lease:
            targets = {session for session, its_marker in sessions.items() if its_marker in exclusive}
            descendants.kill_all(targets, tuple(exclusive), worker=parent)
            exclusive.clear()
        time.sleep(_REST)
    descendants.kill_all(sessions, marker, worker=parent)


def _parse(line: str) -> tuple[str, str, str]:
    number, _, detail = line[1:].partition(" ")
    return line[0], number, json.loads(detail or '""')


def _remove_scratch(directory: Path) -> None:
    scratch.discard_all(directory)
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))  # the locks: the worker's next start need not wait for the rest
    scratch.empty_trash(directory / scratch.TRASH)


if __name__ == "__main__":
    _guard(sys.argv[1], int(sys.argv[2]))
    for directory in filter(None, sys.argv[3:]):
        _remove_scratch(Path(directory))
