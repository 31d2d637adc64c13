import os
import threading
from contextlib import closing

import pytest

from controlplane import config
from controlplane.wire.channel import Channel
from controlplane.wire.messages import Assignment, AttemptLimits
from controlplane.worker.collectives.registry import MemberRegistry
from controlplane.worker.directory import WorkerDirectory
from controlplane.worker.executors.executor import ProcessExecutor
from controlplane.worker.logs.log_queue import LogQueue
from controlplane.worker.options import read_options
from controlplane.worker.processes.guardian import Guardian


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("MULLIGAN_DATA_DIR", str(tmp_path / "data"))
    made = WorkerDirectory("w")
    yield made
    os.close(made.lock)


@pytest.fixture
def options(tmp_path):
    return read_options(name="w", slots=2, workdir=str(tmp_path))


@pytest.fixture
def guardian(home):
    with closing(Guardian(home.marker)) as made:
        yield made


@pytest.fixture
def members():
    return MemberRegistry(Channel(config.redis_url()))


@pytest.fixture
def logs(home):
    return LogQueue(home.logs)


@pytest.fixture
def executor(home, options, logs, guardian, members):
    with closing(ProcessExecutor(home, options, logs, guardian, members)) as made:
        yield made


class Listener:
    def __init__(self, logs):
        self.logs, self.chunks, self.starts = logs, [], []

    def started(self, report, began):
        self.starts.append(report)

    def is_leased(self, since):
        return True

    def text(self, stream="stdout"):
        while taken := self.logs.take(2**20, now=0, heard_at=0):
            self.chunks += taken.values()
            self.logs.confirm(taken)
        in_order = sorted(self.chunks, key=lambda chunk: (chunk.ticket.number, chunk.offset))
        return b"".join(chunk.data for chunk in in_order if chunk.stream == stream).decode()


@pytest.fixture
def heard(logs):
    return Listener(logs)


@pytest.fixture
def run(executor, guardian, heard, request):
    guardian.extend_lease(float("inf"))

    def run_it(command, stop=None, terms=None, number=1, **fields):
        terms = terms or AttemptLimits(exclusive=getattr(request, "param", False))
        argv = ["sh", "-c", command] if isinstance(command, str) else command
        return executor.run(Assignment(number, argv, terms, **fields), stop or threading.Event(), heard)

    return run_it
