"""Maps the machine's processes to attempts. One scan of the process table serves all of a worker's attempts."""

import os
import threading
from collections import defaultdict
from contextlib import suppress

import psutil

from controlplane.worker.clock import clock
from controlplane.worker.processes import tags
from controlplane.worker.processes.descendants import MARKER, all_pids
from controlplane.worker.processes.procfs import LONGEST_READ, head_of

_MOST_NEW_PIDS = 64
_IDS_REUSED_AFTER = 3.0


class ProcessIndex:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sessions: dict[int, str] = {}
        self._tags: dict[int, str] = {}
        self._markers: dict[int, str] = {}  # by process; reading one is slow, so it is done once
        self._pids: dict[str, list[int]] = {}
        self._scanned_at = float("-inf")

    def expect(self, marker: str) -> None:
        """Register an attempt before it starts: a scan for another attempt may see its processes, and is cached."""
        self._tags[tags.of(marker).start] = marker

    def watch(self, session: int, marker: str) -> None:
        self._sessions[session] = marker

    def forget_session(self, session: int) -> None:
        del self._sessions[session]

    def forget(self, marker: str) -> None:
        self._tags.pop(tags.of(marker).start, None)

    def pids_of(self, marker: str, not_before: float) -> list[int]:
        """The ids of an attempt's processes, from a scan that began at `not_before` or later."""
        with self._lock:
            if self._scanned_at < not_before:
                self._scan()
            return self._pids.get(marker, [])

    def has_no_leftovers(self, session: int, marker: str) -> bool:
        """A fast check for a short-lived program, which looks only at the pids that were given out after its own.

        False means that only a full scan can tell.
        """
        seen = session
        while True:  # again after each look, since one may have forked and gone meanwhile
            try:
                latest = int(head_of("/proc/loadavg").split()[4])
            except (OSError, IndexError):
                return False
            if latest == seen:
                return True
            if not seen < latest <= session + _MOST_NEW_PIDS:
                return False
            for pid in range(seen + 1, latest + 1):
                try:
                    if pid not in self._sessions and self._may_belong(pid, session, marker):
                        return False
                except OSError:
                    continue
            seen = latest

    def _may_belong(self, pid: int, session: int, marker: str) -> bool:
        if os.getsid(pid) == session:
            return True
        if owner := self._tags.get(tags.read(pid)):  # as in a scan, a known tag decides
            return owner == marker
        environ = head_of(f"/proc/{pid}/environ")
        return os.fsencode(marker) in environ or len(environ) == LONGEST_READ

    def _scan(self) -> None:
        if clock() - self._scanned_at > _IDS_REUSED_AFTER:
            self._markers = {}
        self._scanned_at = clock()
        markers: dict[int, str] = {}
        pids = defaultdict(list)
        for pid in all_pids():
            if pid == os.getpid():  # it has a tag while it starts a program
                continue
            with suppress(OSError):
                marker = self._sessions.get(os.getsid(pid), self._markers.get(pid))
                markers[pid] = self._inherited(pid, markers) if marker is None else marker
                pids[markers[pid]].append(pid)
        self._markers, self._pids = markers, pids

    def _inherited(self, pid: int, scanned: dict[int, str]) -> str:
        if marker := self._tags.get(tags.read(pid)):
            return marker
        with suppress(OSError, psutil.Error):
            parent = (process := psutil.Process(pid)).ppid()
            return scanned.get(parent) or self._markers.get(parent) or process.environ().get(MARKER, "")
        return ""


def memory(pids: list[int], limit: int) -> int:
    """The processes' total RSS. That counts shared pages repeatedly, so past the limit their PSS is used."""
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
