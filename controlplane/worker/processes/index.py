"""Which attempt each process of the machine belongs to. One look serves all of a worker's attempts."""

import os
import threading
from collections import defaultdict
from contextlib import suppress

import psutil

from controlplane.worker.clock import clock
from controlplane.worker.processes import tags
from controlplane.worker.processes.descendants import MARKER, all_pids
from controlplane.worker.processes.procfs import LONGEST_READ, head_of

_FEW = 64
_IDS_REUSED_AFTER = 3.0


class ProcessIndex:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sessions: dict[int, str] = {}
        self._tags: dict[int, str] = {}
        self._markers: dict[int, str] = {}  # by process; reading one is slow, so it is done once
        self._families: dict[str, list[int]] = {}
        self._taken_at = float("-inf")

    def expect(self, marker: str) -> None:
        """Before the start: another attempt's count may meet its daemon first, and remembers what it finds."""
        self._tags[tags.of(marker).start] = marker

    def watch(self, session: int, marker: str) -> None:
        self._sessions[session] = marker

    def forget_session(self, session: int) -> None:
        del self._sessions[session]

    def forget(self, marker: str) -> None:
        self._tags.pop(tags.of(marker).start, None)

    def family(self, marker: str, not_before: float) -> list[int]:
        """The ids of an attempt's processes, by a count that began at this time or later."""
        with self._lock:
            if self._taken_at < not_before:
                self._count()
            return self._families.get(marker, [])

    def left_nothing(self, session: int, marker: str) -> bool:
        """For a program that has only just started and ended: all that it made has a later id, so few need a look.

        False means that it takes a count to know.
        """
        seen = session
        while True:  # again after each look, since one may have forked and gone meanwhile
            try:
                latest = int(head_of("/proc/loadavg").split()[4])
            except (OSError, IndexError):
                return False
            if latest == seen:
                return True
            if not seen < latest <= session + _FEW:
                return False
            for pid in range(seen + 1, latest + 1):
                try:
                    if pid not in self._sessions and self._may_belong(pid, session, marker):
                        return False
                except OSError:
                    continue
            seen = latest

    def _may_belong(self, pid: int, session: int, marker: str) -> bool:
        if os.getsid(pid) == session or tags.read(pid) in tags.of(marker):
            return True
        environ = head_of(f"/proc/{pid}/environ")
        return os.fsencode(marker) in environ or len(environ) == LONGEST_READ

    def _count(self) -> None:
        if clock() - self._taken_at > _IDS_REUSED_AFTER:
            self._markers = {}
        self._taken_at = clock()
        markers: dict[int, str] = {}
        families = defaultdict(list)
        for pid in all_pids():
            if pid == os.getpid():  # it has a tag while it starts a program
                continue
            with suppress(OSError):
                marker = self._sessions.get(os.getsid(pid), self._markers.get(pid))
                markers[pid] = self._inherited(pid, markers) if marker is None else marker
                families[markers[pid]].append(pid)
        self._markers, self._families = markers, families

    def _inherited(self, pid: int, counted: dict[int, str]) -> str:
        if marker := self._tags.get(tags.read(pid)):
            return marker
        with suppress(OSError, psutil.Error):
            parent = (process := psutil.Process(pid)).ppid()
            return counted.get(parent) or self._markers.get(parent) or process.environ().get(MARKER, "")
        return ""


def memory(pids: list[int], limit: int) -> int:
    """The resident size. That counts shared pages once for each process, so past the limit they are shared out."""
    resident = _total(pids, exactly=False)
    return _total(pids, exactly=True) if limit and resident > limit and len(pids) > 1 else resident


def _total(pids: list[int], exactly: bool) -> int:
    total = 0
    for pid in pids:
        with suppress(OSError, psutil.Error):
            process = psutil.Process(pid)
            try:
                sizes = process.memory_full_info() if exactly else process.memory_info()
            except psutil.AccessDenied:
                sizes = process.memory_info()
            total += getattr(sizes, "pss", sizes.rss)
    return total
