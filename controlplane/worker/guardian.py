"""A small process that kills its parent's programs when the parent dies, even by SIGKILL.

It reads "+SESSION" and "-SESSION" lines from a pipe that only the parent holds, so the end of the
pipe is the end of the parent. PDEATHSIG would miss grandchildren, and exists only on Linux.
"""

import logging
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress

from controlplane.worker import family

logger = logging.getLogger(__name__)


class Guardian:
    def __init__(self, marker: str = "", keep_open: Sequence[int] = ()) -> None:
        """`keep_open` are locks that must not be released until the programs are gone."""
        self._marker = marker
        self._keep_open = keep_open
        self._sessions: set[int] = set()
        self._lock = threading.Lock()
        self._process = self._spawn()

    def watch(self, session: int) -> None:
        with self._lock:
            self._sessions.add(session)
            self._tell(f"+{session}")

    def forget(self, session: int) -> None:
        with self._lock:
            self._sessions.discard(session)
            self._tell(f"-{session}")

    def revive(self) -> None:
        with self._lock:
            if self._process.poll() is not None:
                logger.warning("The guardian process died; starting another.")
                self._process.communicate()
                self._process = self._spawn()
                for session in self._sessions:
                    self._tell(f"+{session}")

    def close(self) -> None:
        with self._lock:
            self._process.communicate()

    def _spawn(self) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-P", "-m", __name__, self._marker]
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True, pass_fds=self._keep_open
        )

    def _tell(self, line: str) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError, ValueError):  # `revive` tells its successor
            self._process.stdin.write(f"{line}\n".encode())


def _guard(marker: str) -> None:
    # A service manager signals every process of the unit, and the parent may then drain for hours.
    for signum in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(signum, signal.SIG_IGN)
    sessions: set[int] = set()
    for line in sys.stdin:
        (sessions.add if line[0] == "+" else sessions.discard)(int(line[1:]))
    family.kill_all(sessions, marker)


if __name__ == "__main__":
    _guard(sys.argv[1])
