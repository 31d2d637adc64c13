"""The CPU time that one empty attempt costs a worker, with and without a sandbox."""

import os
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any
from unittest.mock import Mock

import psutil

from controlplane.wire.messages import Assignment, AttemptLimits, FunctionCall
from controlplane.worker.directory import WorkerDirectory
from controlplane.worker.executors.executor import ProcessExecutor
from controlplane.worker.logs.log_queue import LogQueue
from controlplane.worker.options import read_options
from controlplane.worker.processes.guardian import Guardian

_ROUNDS = 5


class _NoScheduler:
    def started(self, *_: object) -> None:
        pass

    def is_leased(self, since: float) -> bool:
        return True


def _cpu_seconds() -> float:
    """Of this process and all that it has started."""
    processes = [own := psutil.Process(), *own.children(recursive=True)]
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def _measure(name: str, work: Callable[[], object], times: int) -> None:
    work()
    costs = []
    for _ in range(_ROUNDS):
        time.sleep(0.2)  # for the cleaner to catch up
        before = _cpu_seconds()
        for _ in range(times):
            work()
        costs.append((_cpu_seconds() - before) / times * 1000)
    print(f"{name:32}{statistics.median(costs):8.3f} ms   {min(costs):.3f} to {max(costs):.3f}")


@contextmanager
def _worker(workdir: Path, sandbox: bool) -> Iterator[Callable[..., None]]:
    directory, numbers = WorkerDirectory(f"bench-{sandbox}"), count(1)
    options, reporter = read_options(name="bench", workdir=str(workdir), sandbox=sandbox), _NoScheduler()
    with (
        closing(Guardian(directory.marker)) as guardian,
        closing(ProcessExecutor(directory, options, LogQueue(directory.logs), guardian, Mock())) as executor,
    ):

        def run(argv: list[str], **fields: Any) -> None:
            assignment = Assignment(next(numbers), argv, AttemptLimits(idle_timeout=300), **fields)
            report = executor.run(assignment, threading.Event(), reporter)  # type: ignore[arg-type]
            assert report.outcome == "succeeded", report

        yield run


def main() -> None:
    with tempfile.TemporaryDirectory() as data, tempfile.TemporaryDirectory() as workdir:
        os.environ["MULLIGAN_DATA_DIR"] = data
        Path(workdir, "empty.py").write_text("def work(): pass")
        folder = Path(data, "folder")
        _measure("making and removing a folder", lambda: (folder.mkdir(), folder.rmdir()), 5000)  # type: ignore[func-returns-value]
        for sandbox in (False, True):
            with _worker(Path(workdir), sandbox) as run:
                suffix = ", sandboxed" * sandbox
                _measure(f"/bin/true{suffix}", partial(run, ["/bin/true"]), 10 if sandbox else 100)
                _measure(f"function{suffix}", partial(run, [], function=FunctionCall("a", 1, "empty:work")), 500)


if __name__ == "__main__":
    main()
