"""Makes a worker's sandboxes."""

import logging
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import NamedTuple

from controlplane import config
from controlplane.core.parsing.errors import BadValue
from controlplane.wire import url
from controlplane.worker.directory import WorkerDirectory
from controlplane.worker.options import Options
from controlplane.worker.processes import launch
from controlplane.worker.processes.tree import ProcessTree
from controlplane.worker.sandbox import init
from controlplane.worker.sandbox.layout import Layout, View
from controlplane.worker.sandbox.paths import holder
from controlplane.worker.sandbox.program import SandboxedProgram
from controlplane.worker.scratch import ScratchCleaner

logger = logging.getLogger(__name__)

# Where the worker's own files appear in a sandbox.
BIN, TASK_SOCKET, ATTEMPTS = Path("/.mulligan/bin"), "/.mulligan/task.sock", "/.mulligan/attempts"
_ISOLATION = ("--unshare-user-try", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL", "--as-pid-1")


class Sandbox(NamedTuple):
    program: SandboxedProgram
    attempts: str  # the worker's path of ATTEMPTS, which holds scratch folders and result files
    close: Callable[[], None]  # kills what runs in it and removes its files, but leaves the program's descriptors


class SandboxFactory:
    def __init__(
        self,
        options: Options,
        directory: WorkerDirectory,
        cleaner: ScratchCleaner,
        track: Callable[[int, str], ProcessTree],
    ) -> None:
        """It tries a sandbox, and raises ConfigError if that fails."""
        assert options.sandbox
        self._bwrap, self._directory, self._cleaner, self._track = options.sandbox.bwrap, directory, cleaner, track
        self._serials, home = count(1), Path(launch.inherited()["HOME"])
        try:
            self._layout = Layout(options.workdir, options.sandbox.mounts, options.sandbox.hidden, home)
        except BadValue as error:
            raise config.ConfigError(f"--sandbox: {error} See --workdir and --mount.") from None
        try:
            sandbox = self.open(View(options.workdir, has_network=False), directory.new_marker())
        except launch.LaunchError as error:
            advice = "It needs unprivileged user namespaces, which containers and some systems forbid."
            raise config.ConfigError(f"--sandbox: {error} {advice}") from None
        sandbox.close()
        launch.close_all(*sandbox.program.pipes, sandbox.program.exit_signal)
        self._warn(home)

    def open(self, view: View, marker: str, stdin: int | None = None) -> Sandbox:
        """Its program has the marker's tag, and waits to be started."""
        private = self._directory.scratch / f"sandbox-{next(self._serials)}"
        with ExitStack() as cleanup:
            cleanup.callback(self._cleaner.remove, str(private))
            try:
                for name in ("attempts", "tmp", "home"):
                    (private / name).mkdir(mode=0o700, parents=True)
                command = self._command(view, private)
            except BadValue as error:
                raise launch.LaunchError(str(error)) from None
            except OSError as error:
                raise launch.LaunchError(f"The sandbox cannot be set up: {error.filename}: {error.strerror}.") from None
            program = SandboxedProgram(command, (self._directory.new_marker(), marker), stdin, self._track)
            cleanup.callback(program.end_sandbox)
            return Sandbox(program, str(private / "attempts"), cleanup.pop_all().close)

    def _command(self, view: View, private: Path) -> list[str]:
        return [
            *(self._bwrap, *_ISOLATION, *([] if view.has_network else ["--unshare-net"])),
            *self._layout.arguments(view, private),
            *("--ro-bind", str(self._directory.bin), str(BIN)),
            *("--ro-bind", str(self._directory.socket), TASK_SOCKET),
            *("--bind", str(private / "attempts"), ATTEMPTS),
            *("--remount-ro", "/", "--chdir", "/"),
            *("--", sys.executable, "-I", "-S", init.__file__),
        ]

    def _warn(self, home: Path) -> None:
        redis, writable = url.read(config.redis_url()), self._layout.writable
        if not (redis.options.get("path") or redis.options.get("password") or "ssl_certfile" in redis.tls):
            logger.warning("Redis has no password, so a sandboxed job that has the network can use it. Give it one.")
        if os.geteuid() == 0:
            logger.warning("The worker is root, so sandboxed jobs can read all of /etc. Give it a user of its own.")
        imported = [Path(os.path.realpath(path)) for path in sys.path]
        risky = [holder(Path(os.path.realpath(home)), writable), *(path for path in imported if path in writable)]
        for folder in dict.fromkeys(filter(None, risky)):
            logger.warning(
                "Sandboxed jobs can write to %s, and so leave code that later runs outside the sandbox. "
                "Give the worker an empty --workdir.",
                folder,
            )
