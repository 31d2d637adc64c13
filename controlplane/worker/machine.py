"""What this process may use of its machine: CPUs, memory and open files."""

import os
import re
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from controlplane.core.parsing.errors import BadValue

_PROC = Path("/proc/self")
_FILES_BESIDES_SLOTS = 128
_FILES_FOR_A_SLOT = 8  # two pipes, the exit signal, a call on the task socket, and four for logs
_FILES_FOR_A_BUSY_SLOT = 16  # with a group's connections to Redis, and several calls at once


def cpus(proc: Path = _PROC) -> float:
    limits: list[float] = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for group in _cgroups("cpu", proc):
        words = _words(group / "cpu.max") or _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        if len(words) == 2 and words[0].isdigit():  # no limit is "max" or -1
            limits.append(int(words[0]) / int(words[1]))
    return min(limits)


def memory(proc: Path = _PROC) -> int:
    limits = [psutil.virtual_memory().total]
    for group in _cgroups("memory", proc):
        words = _words(group / "memory.max") + _words(group / "memory.limit_in_bytes")
        # Version 1 also tells of ancestors that a container cannot see.
        statistics = _words(group / "memory.stat")
        words.append(dict(zip(statistics[::2], statistics[1::2], strict=False)).get("hierarchical_memory_limit", ""))
        limits += [int(word) for word in words if word.isdigit()]
    return int(min(limits))


def _cgroups(controller: str, proc: Path) -> Iterator[Path]:
    """The folders of this process's cgroup and of its visible ancestors, whose limits all bind it."""
    paths = {}
    for line in _text(proc / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in _text(proc / "mountinfo").splitlines():
        fields = line.split(" ")
        kind, options = fields[-3], fields[-1].split(",")
        if kind in paths and (kind == "cgroup2" or controller in options):
            root, mount = (Path(_unescape(field)) for field in fields[3:5])
            if paths[kind].is_relative_to(root) and ".." not in (own := paths[kind].relative_to(root)).parts:
                yield from (mount / group for group in (own, *own.parents))


def _unescape(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), field)


def _text(path: Path) -> str:
    with suppress(OSError):
        return os.fsdecode(path.read_bytes())
    return ""


def _words(path: Path) -> list[str]:
    return _text(path).split()


def most_slots() -> int:
    """As many as the hard limit on open files allows."""
    return (_file_limits()[1] - _FILES_BESIDES_SLOTS) // _FILES_FOR_A_SLOT


def reserve_files(slots: int) -> None:
    """Programs inherit the soft limit, and some are slow or wrong under a huge one. So it rises only as needed."""
    soft, hard = _file_limits()
    if slots > (most := most_slots()):
        needed = _FILES_BESIDES_SLOTS + slots * _FILES_FOR_A_SLOT
        raise BadValue(
            f"{slots} would need {needed:,} open files, and the hard limit is {hard:,}. "
            + (f"Give {most} or fewer, or raise" if most > 0 else "Raise")
            + " the limit: ulimit -Hn, LimitNOFILE= in a systemd unit, or --ulimit nofile= for Docker."
        )
    if soft < (wanted := min(hard, _FILES_BESIDES_SLOTS + slots * _FILES_FOR_A_BUSY_SLOT)):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))


def _file_limits() -> list[int]:
    return [2**31 if limit == resource.RLIM_INFINITY else limit for limit in resource.getrlimit(resource.RLIMIT_NOFILE)]
