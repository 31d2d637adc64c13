"""What programs and functions are started with: their environment, their folder, and the tracking of processes."""

from pathlib import Path

from controlplane.wire.messages import Assignment
from controlplane.worker.directory import WorkerDirectory
from controlplane.worker.options import Options
from controlplane.worker.processes import launch
from controlplane.worker.processes.guardian import Guardian
from controlplane.worker.processes.index import ProcessIndex
from controlplane.worker.processes.tree import ProcessTree


class Host:
    def __init__(self, directory: WorkerDirectory, options: Options, guardian: Guardian) -> None:
        self.directory, self.offer, self.index = directory, options.offer, ProcessIndex()
        self._workdir, self._guardian, self._inherited = options.workdir, guardian, launch.inherited()

    def environment(self, assignment: Assignment) -> dict[str, str]:
        return launch.environment(assignment, self._inherited, self.directory.bin, bool(self.offer.gpus))

    def folder(self, assignment: Assignment) -> Path:
        return self._workdir / assignment.cwd if assignment.cwd else self._workdir

    def track(self, pid: int, marker: str, is_exclusive: bool = False) -> ProcessTree:
        return ProcessTree(pid, marker, is_exclusive, self.index, self._guardian)
