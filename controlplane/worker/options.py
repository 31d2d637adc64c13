"""A worker's flags, checked, with defaults from the machine."""

import math
import os
import shutil
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from controlplane.core.commands.mounts import Mount, read_mount
from controlplane.core.parsing import names, units, values
from controlplane.core.parsing.errors import BadValue, FieldErrors, quote
from controlplane.core.policy import unit_warnings
from controlplane.core.scheduling.fleet import Offer
from controlplane.worker import machine

DEFAULT_MIN_FREE_DISK = "100MiB"
_RUNS = ("function",)


@dataclass(frozen=True, slots=True)
class Project:
    """A Celery app or a Django site, whose tasks the worker runs in place of programs and functions."""

    runs: str  # which handler of the runner imports it
    arguments: Sequence[str]  # for that handler
    python: str
    env: Mapping[str, str]  # the worker's own, as it was started
    has_slots: bool = False  # a flag gives them; otherwise the project may
    notes: Sequence[str] = ()  # on flags that have no effect


@dataclass(frozen=True, slots=True)
class SandboxOptions:
    bwrap: str  # its path
    mounts: Sequence[Mount]
    hidden: Sequence[Path]


@dataclass(frozen=True, slots=True)
class Options:
    name: str
    offer: Offer
    workdir: Path
    min_free_disk: int
    project: Project | None = None
    sandbox: SandboxOptions | None = None
    idle_exit: float | None = None

    @property
    def warnings(self) -> list[str]:
        return [
            *(self.project.notes if self.project else ()),
            *unit_warnings.of_size("--memory", self.offer.memory, "no job that asks for more runs here"),
            *unit_warnings.of_size("--min-free-disk", self.min_free_disk, "it takes work until the disk is full"),
        ]


def read_options(
    *,
    name: str | None = None,
    queues: str | None = None,
    slots: object = None,
    label: Sequence[str] = (),
    host: str | None = None,
    cpus: object = None,
    memory: str | None = None,
    gpus: str | None = None,
    pass_env: Sequence[str] = (),
    min_free_disk: str | None = None,
    workdir: str | None = None,
    lookahead: bool = True,
    project: Project | None = None,
    sandbox: bool = False,
    mount: Sequence[str] = (),
    hide: Sequence[str] = (),
    idle_exit: str | None = None,
) -> Options:
    """Also raises this process's limit on open files to what the slots need."""
    cores = machine.cpus()
    errors = FieldErrors()
    with errors.at("--name"):
        name = names.worker(name or socket.gethostname())
    with errors.at("--queues"):
        served = tuple(names.queue(queue) for queue in _split(queues))
    with errors.at("--slots"):
        slot_count = values.integer(_default_slots(cores) if slots is None else slots, 1, 4096)
        machine.reserve_files(slot_count)
    with errors.at("--label"):
        labels = dict(map(_label, label))
    with errors.at("--host"):
        host = values.text(host or socket.gethostname())
    with errors.at("--cpus"):
        cpu_count = values.number(cores if cpus is None else cpus, 0, 100_000)
    with errors.at("--memory"):
        memory_bytes = units.size(memory) if memory is not None else machine.memory()
    with errors.at("--gpus"):
        devices = tuple(map(values.text, _split(gpus)))
    with errors.at("--pass-env"):
        secrets = tuple(_secret(variable) for listed in pass_env for variable in _split(listed))
    with errors.at("--min-free-disk"):
        least_disk = units.size(min_free_disk or DEFAULT_MIN_FREE_DISK)
    folder = Path(workdir or ".").expanduser().absolute()
    if not folder.is_dir():
        errors.add("--workdir", f"{folder} is not a folder.")
    with errors.at("--idle-exit"):
        idle_time = None if idle_exit is None else _idle_time(idle_exit)
    of_sandbox = read_sandbox(sandbox, mount, hide, errors)
    errors.raise_any()
    offer = Offer(str(host), slot_count, served, labels, secrets, cpu_count, memory_bytes, devices, lookahead, _RUNS)
    return Options(str(name), replace(offer, sandbox=sandbox), folder, least_disk, project, of_sandbox, idle_time)


def read_sandbox(
    is_wanted: bool, mount: Sequence[str], hide: Sequence[str], errors: FieldErrors
) -> SandboxOptions | None:
    if not is_wanted:
        for flag in ["--mount"] * bool(mount) + ["--hide"] * bool(hide):
            errors.add(flag, "It has no effect without --sandbox. Add that, or leave this out.")
        return None
    if not (bwrap := shutil.which("bwrap") or ""):
        errors.add("--sandbox", "It needs Linux and bubblewrap, and bwrap is not on the PATH. Install bubblewrap.")
    mounts, hidden = [], []
    for given in mount:
        with errors.at("--mount"):
            mounts.append(read_mount(os.path.expanduser(given), relative_to=str(Path.cwd())))  # noqa: PTH111
            _existing(mounts[-1].path)
    for given in hide:
        with errors.at("--hide"):
            hidden.append(_existing(given))
    return SandboxOptions(str(Path(bwrap).absolute()), mounts, hidden)


def _existing(given: str) -> Path:
    if not os.access(path := Path(given).expanduser().absolute(), os.F_OK):
        raise BadValue(f"{path} does not exist.")
    return path


def _idle_time(given: str) -> float:
    if (seconds := units.duration(given)) < 1:
        raise BadValue(f"{quote(given)} is too short. Give 1s or more, such as 10m, or leave it out to stay for ever.")
    return seconds


def _default_slots(cores: float) -> int:
    return max(1, min(math.ceil(cores), machine.most_slots()))


def _split(listed: str | None) -> list[str]:
    return list(dict.fromkeys((listed or "").replace(",", " ").split()))


def _label(pair: str) -> tuple[str, str]:
    name, equals, value = pair.partition("=")
    if not equals:
        raise BadValue(f"{quote(pair)} has no value. Give NAME=VALUE, such as gpu=a100.")
    return names.label(name), values.text(value.strip())


def _secret(variable: str) -> str:
    if names.variable(variable) not in os.environ:
        raise BadValue(f"{variable} is not set in this worker's environment, so it cannot be offered.")
    return variable
