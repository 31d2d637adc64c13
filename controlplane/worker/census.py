"""Which attempt each process of the machine belongs to. One look serves all of a worker's attempts."""

import os
import threading
from collections import defaultdict
from contextlib import suppress

import psutil

from controlplane.worker.contact import clock
from controlplane.worker.family import MARKER


class Census:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sessions: dict[int, str] = {}
        self._markers: dict[int, str] = {}  # by process; reading one is slow, so it is done once
        self._families: dict[str, list[int]] = {}
        self._taken_at = float("-inf")

    def watch(self, session: int, marker: str) -> None:
        self._sessions[session] = marker

    def forget(self, session: int) -> None:
        del self._sessions[session]

    def family(self, marker: str, not_before: float) -> list[int]:
        """The ids of an attempt's processes, by a count that began at this time or later."""
        with self._lock:
            if self._taken_at < not_before:
                self._count()
            return self._families.get(marker, [])

    def _count(self) -> None:
        self._taken_at = clock()
        markers: dict[int, str] = {}
        families = defaultdict(list)
        for pid in filter(None, psutil.pids()):
            with suppress(OSError):
                marker = self._sessions.get(os.getsid(pid), self._markers.get(pid))
                markers[pid] = self._inherited(pid, markers) if marker is None else marker
                families[markers[pid]].append(pid)
        self._markers, self._families = markers, families

    def _inherited(self, pid: int, counted: dict[int, str]) -> str:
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
