"""A program or a function's process, and all that it has started."""

import signal
from collections import Counter
from collections.abc import Iterable

import psutil

from controlplane.core.parsing.errors import quote
from controlplane.worker.clock import clock
from controlplane.worker.processes import descendants
from controlplane.worker.processes.guardian import Guardian
from controlplane.worker.processes.index import ProcessIndex

_MOST_NAMES = 5


class ProcessTree:
    def __init__(
        self, program: int, marker: str, is_exclusive: bool, process_index: ProcessIndex, guardian: Guardian
    ) -> None:
        self.created_at = clock()
        self.known: list[psutil.Process] = []  # alive at the last look
        self._program, self._marker, self._is_exclusive = program, marker, is_exclusive
        self._index, self._guardian = process_index, guardian
        self._sessions, self._markers = {program}, [marker]
        guardian.watch(program, marker if is_exclusive else "")
        process_index.watch(program, marker)

    def close(self) -> None:
        self._forget_session()
        if self._is_exclusive:
            self._guardian.forget_exclusive(self._marker)

    def begin_attempt(self, marker: str, is_exclusive: bool) -> None:
        """For a process that serves many attempts. What it starts from now on has the attempt's marker."""
        self._markers[1:] = [marker]
        if is_exclusive:
            self._is_exclusive = True
            self._guardian.watch(self._program, self._marker)

    def end_attempt(self) -> None:
        if self._is_exclusive:
            self._is_exclusive = False
            self._guardian.watch(self._program)
            self._guardian.forget_exclusive(self._marker)

    def pids(self, not_before: float) -> list[int]:
        return self._index.pids_of(self._marker, not_before) or list(self._sessions)

    def has_leftovers(self, is_brief: bool) -> bool:
        """Whether the program, which has exited, left processes behind. It is cheap, and may count zombies."""
        if is_brief and self._index.has_no_leftovers(self._program, self._marker):
            return False
        return bool(self._index.pids_of(self._marker, not_before=clock()))

    def is_running(self) -> bool:
        self.known = descendants.alive(self.known)
        if not self.known or (self._sessions and not descendants.any_in_session(self.known, self._program)):
            self._search()
        return bool(self.known)

    def terminate(self) -> list[psutil.Process]:
        """Send SIGTERM to all, and return the processes that got it."""
        self._search()
        # Oldest first, or a script would see its command end and go on to the next. Process ids wrap around.
        self.known.sort(key=lambda process: (process.pid < self._program, process.pid))
        descendants.send(self.known, signal.SIGTERM)
        descendants.send(self.known, signal.SIGCONT)
        return self.known

    def kill(self) -> None:
        descendants.kill_all(self._sessions, tuple(self._markers), self.known)

    def _search(self) -> None:
        self.known = list({*descendants.alive(self.known), *descendants.find(self._sessions, tuple(self._markers))})
        if not descendants.any_in_session(self.known, self._program):
            self._forget_session()  # its id is free, and another process may get it during a daemon's grace period

    def _forget_session(self) -> None:
        if self._sessions:
            self._sessions = set()
            self._index.forget_session(self._program)
            self._guardian.forget(self._program)


def format_processes(processes: Iterable[psutil.Process]) -> str:
    """By name, such as: "redis-server", "sleep" (3 times). Ids would make like failures look different."""
    counts = sorted(Counter(descendants.names(processes)).items())
    said = [quote(name) + (f" ({count} times)" if count > 1 else "") for name, count in counts[:_MOST_NAMES]]
    more = sum(count for _, count in counts[_MOST_NAMES:])
    return ", ".join(said) + (f" and {more} more" if more else "")
