"""Child processes that are restarted when they die, and that do not outlive their parent."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

from controlplane import logs
from controlplane.worker.processes.guardian import Guardian

logger = logging.getLogger(__name__)

_RESTART_AFTER = 1.0


@dataclass(slots=True)
class Child:
    name: str
    command: list[str]
    restarts: bool
    process: subprocess.Popen[bytes]
    env: Mapping[str, str] | None
    died_at: float | None = None
    last_line: str = ""


class Supervisor:
    def __init__(self, locks: Iterable[int]) -> None:
        self._guardian = Guardian(keep_open=list(locks))
        self._children: dict[str, Child] = {}

    def start(self, name: str, command: list[str], restarts: bool = True, env: Mapping[str, str] | None = None) -> None:
        # A session of its own, so that Ctrl-C reaches only the parent, which stops the children in order.
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            env=env,
        )
        self._guardian.watch(process.pid)
        self._children[name] = child = Child(name, command, restarts, process, env)
        threading.Thread(target=_relay, args=(child, process.stdout), daemon=True).start()

    def dead(self) -> list[str]:
        return [name for name, child in self._children.items() if child.restarts and child.process.poll() is not None]

    def last_line(self, name: str) -> str:
        return self._children[name].last_line

    def revive(self) -> None:
        self._guardian.revive()
        for child in [self._children[name] for name in self.dead()]:
            if child.died_at is None:
                logger.warning("%s ended with status %s; restarting it.", child.name, child.process.returncode)
                child.died_at = time.monotonic()
                self._bury(child)
            elif time.monotonic() - child.died_at > _RESTART_AFTER:
                self.start(child.name, child.command, env=child.env)

    def send(self, names: Iterable[str], signum: int) -> list[subprocess.Popen[bytes]]:
        processes = [self._children[name].process for name in names if name in self._children]
        for process in processes:
            process.send_signal(signum)
        return processes

    def ask_to_stop(self, names: Iterable[str], patience: float, hurry: Callable[[], bool] = lambda: False) -> None:
        processes = self.send(names, signal.SIGTERM)
        deadline = time.monotonic() + patience
        while any(process.poll() is None for process in processes) and time.monotonic() < deadline and not hurry():
            time.sleep(0.05)

    def close(self) -> None:
        """The guardian kills whatever is left."""
        self._guardian.close()

    def _bury(self, child: Child) -> None:
        # Only its own group: a worker's guardian, in another, still has that worker's programs to kill.
        with suppress(OSError):
            os.killpg(child.process.pid, signal.SIGKILL)
        self._guardian.forget(child.process.pid)


def _relay(child: Child, output: IO[bytes]) -> None:
    prefix = "" if logs.wants_json() else f"{child.name:>9} | "
    with output:
        for line in output:
            child.last_line = line.decode(errors="replace").strip() or child.last_line
            with suppress(OSError):  # with the terminal gone, keep reading, or the child would block
                sys.stderr.write(prefix + line.decode(errors="replace"))
