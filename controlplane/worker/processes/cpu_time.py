"""Works out how much CPU time an attempt has used."""

import os
from collections.abc import Iterable
from contextlib import suppress

from controlplane.worker.processes.procfs import head_of

_TICKS = os.sysconf("SC_CLK_TCK")  # in a second


class CpuMeter:
    """The kernel counts a process exactly, with the children that it has waited for.

    Children that are killed along with it, or that outlive it, are not in that count. So all are sampled as well.
    """

    def __init__(self, pid: int, began: float) -> None:
        self._pid, self._first_tick = pid, int(began * _TICKS) - 1
        self._with_process = self._after_process = 0.0

    def sample(self, pids: Iterable[int], has_exited: bool) -> None:
        # Parents first, or a child that is reaped meanwhile would count twice.
        total = sum(map(self._ticks, sorted(pids))) / _TICKS
        if has_exited:
            self._after_process = max(self._after_process, total)
        else:
            self._with_process = max(self._with_process, total)

    def total(self, counted: float) -> float:
        """`counted` is the kernel's count for the process."""
        return max(self._with_process, counted + self._after_process)

    def _ticks(self, pid: int) -> int:
        with suppress(OSError, IndexError):
            fields = head_of(f"/proc/{pid}/stat").rpartition(b")")[2].split()
            if pid == self._pid or int(fields[19]) >= self._first_tick:  # an older one is a helper of the import
                return sum(map(int, fields[11:15]))
        return 0
