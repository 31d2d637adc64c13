"""What programs and functions are started with: environment, folders, sandbox, and the tracking of processes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from controlplane.core.commands.mounts import read_mount
from controlplane.wire.messages import Assignment
from controlplane.worker.directory import WorkerDirectory
from controlplane.worker.options import Options
from controlplane.worker.processes import launch
from controlplane.worker.processes.descendants import MARKER
from controlplane.worker.processes.guardian import Guardian
from controlplane.worker.processes.index import ProcessIndex
from controlplane.worker.processes.tree import ProcessTree
from controlplane.worker.sandbox.factory import ATTEMPTS, BIN, TASK_SOCKET, Sandbox, SandboxFactory
from controlplane.worker.sandbox.layout import View
from controlplane.worker.scratch import ScratchCleaner, ScratchFolder, SpareFolders
from controlplane.worker.task_api.context import AttemptContext
from mulligan.task import SCRATCH, SOCKET


class Host:
    def __init__(self, directory: WorkerDirectory, options: Options, guardian: Guardian) -> None:
        self.directory, self.offer, self.index = directory, options.offer, ProcessIndex()
        self._workdir, self._guardian, self._inherited = options.workdir, guardian, launch.inherited()
        self.cleaner, self._bin, self._scratch = ScratchCleaner(directory.path), directory.bin, str(directory.scratch)
        self.spares = SpareFolders(self.cleaner)  # for programs. A warm process may remember a path, so has its own.
        self.sandboxes = SandboxFactory(options, directory, self.cleaner, self.track) if options.sandbox else None
        if self.sandboxes:
            self._bin, self._inherited["TMPDIR"] = BIN, "/tmp"

    def environment(self, assignment: Assignment) -> dict[str, str]:
        return launch.environment(assignment, self._inherited, self._bin, bool(self.offer.gpus))

    def folder(self, assignment: Assignment) -> Path:
        return self._workdir / assignment.cwd if assignment.cwd else self._workdir

    def view(self, assignment: Assignment) -> View:
        """For its sandbox. A worker that does not hand out GPUs leaves them open to all, as it does without one."""
        mounts, has_gpus = tuple(map(read_mount, assignment.mounts)), bool(assignment.gpus or not self.offer.gpus)
        return View(Path(os.path.normpath(self.folder(assignment))), mounts, assignment.terms.network, has_gpus)

    def track(self, pid: int, marker: str, is_exclusive: bool = False) -> ProcessTree:
        return ProcessTree(pid, marker, is_exclusive, self.index, self._guardian)

    @contextmanager
    def attempt_files(
        self, context: AttemptContext, own_env: dict[str, str], sandbox: Sandbox | None, spares: SpareFolders
    ) -> Iterator[dict[str, str]]:
        """Gives the attempt its scratch folder for the block. Yields its variables, with the paths that it will see.

        The folder is one of `spares` if there is any, and joins them if the attempt does not touch it.
        """
        if context.command:
            yield own_env
            return
        number = context.assignment.number
        parent = sandbox.attempts if sandbox else self._scratch
        scratch = spares.take() or self._make_scratch(parent, str(number))
        try:
            if sandbox:
                inside = {SCRATCH: f"{ATTEMPTS}/{scratch.name}", MARKER: f"{ATTEMPTS}/{number}.json"}
                yield own_env | inside | {SOCKET: TASK_SOCKET}
            else:
                yield own_env | {SCRATCH: scratch.path}
        finally:
            spares.give_back(scratch)
            if sandbox:
                with suppress(OSError):
                    os.rename(f"{parent}/{number}.json", own_env[MARKER])  # noqa: PTH104 (a Path is slow)

    def _make_scratch(self, parent: str, name: str) -> ScratchFolder:
        try:
            try:
                return ScratchFolder(parent, name)
            except FileNotFoundError:
                self.directory.scratch.mkdir(mode=0o700, exist_ok=True)
                return ScratchFolder(parent, name)
        except OSError as error:
            raise launch.LaunchError(f"Cannot make its scratch folder {parent}/{name}: {error.strerror}.") from error
