"""A worker's directory, which is kept between starts: its lock, unconfirmed reports and logs, results and scratch."""

import fcntl
import os
import secrets
import shlex
import sys
import time
from itertools import count
from pathlib import Path

from controlplane import config
from controlplane.worker.processes import descendants, tags
from controlplane.worker.scratch import SCRATCH

_REMEMBERED_INCARNATIONS = 20


def lock(path: Path, patience: float) -> int | None:
    """A descriptor that holds the lock, or None if its holder does not let go in time."""
    descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
    deadline = time.monotonic() + patience
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                os.close(descriptor)
                return None
            time.sleep(0.05)
        else:
            return descriptor


def free_name(stem: str, host: str) -> str:
    """The first of stem@host, stem-2@host and so on that no worker on this machine has."""
    for number in count(1):
        name = f"{stem}-{number}@{host}" if number > 1 else f"{stem}@{host}"
        if (descriptor := lock(_folder(name) / "lock", patience=1)) is not None:
            os.close(descriptor)
            break
    return name


def _folder(name: str) -> Path:
    return config.private_dir(config.private_dir(config.data_dir()) / "workers" / name)


class WorkerDirectory:
    def __init__(self, name: str) -> None:
        self.path = _folder(name)
        # The guardian of a worker that has just died holds the lock until the programs are gone.
        descriptor = lock(self.path / "lock", patience=3)
        if descriptor is None:
            raise config.ConfigError(
                f"A worker named {name} is already running on this machine. Give this one another --name."
            )
        self.lock = descriptor
        self.spool, self.logs = self.path / "spool", self.path / "logs"
        self.results, self.bin, self.scratch = self.path / "results", self.path / "bin", self.path / SCRATCH
        self._serials = count(1)
        self.socket = config.socket_path(self.path / "task.sock")
        self.marker = f"{self.results}{os.sep}"
        self._command = f"{self.bin}{os.sep}mulligan"

        # Holding the lock proves that the earlier incarnations are dead.
        record = self.path / "incarnations"
        self.replaces = record.read_text().split()[-_REMEMBERED_INCARNATIONS:] if record.exists() else []
        self.incarnation = secrets.token_hex(8)
        self._make_files()
        descendants.kill_all((), self.marker)  # in case their guardian died with them
        for leftover in self.results.iterdir():
            if not leftover.is_dir():
                leftover.unlink()

    def is_intact(self) -> bool:
        """Whether the files that programs use exist. It is called for every attempt, so it must be cheap."""
        return self.has_results() and os.access(self._command, os.X_OK)

    def has_results(self) -> bool:
        return os.access(self.marker, os.W_OK | os.X_OK)

    def restore(self) -> None:
        config.private_dir(config.data_dir())
        path = config.private_dir(self.path) / "lock"
        if not (path.exists() and os.path.samestat(path.stat(), os.fstat(self.lock))):
            if (descriptor := lock(path, patience=0)) is None:
                raise config.ConfigError("Another worker of this name has taken the folder.")
            os.dup2(descriptor, self.lock, inheritable=False)  # the next guardian is handed this number
            os.close(descriptor)
        self._make_files()

    def _make_files(self) -> None:
        for folder in (self.spool, self.logs, self.results, self.bin, self.scratch):
            config.private_dir(folder).chmod(0o700)
        config.write_private(self.path / "incarnations", "\n".join([*self.replaces, self.incarnation]))
        # Only this command joins the programs' PATH, so that their `python` is not changed to ours.
        draft = self.bin / ".mulligan"
        config.write_private(draft, f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m controlplane "$@"\n')
        draft.chmod(0o700)
        draft.replace(self._command)

    def result_file(self, number: int) -> str:
        return f"{self.marker}{self.incarnation}-{number}.json"

    def new_marker(self) -> str:
        """Marks a function's process or a sandbox as a result file marks a program. Their tags count down."""
        return f"{self.marker}{self.incarnation}-process-{-next(self._serials) % tags.PER_WORKER}.json"
