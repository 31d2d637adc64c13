import os
import threading

import pytest

from controlplane import config
from controlplane.wire.channel import Channel
from controlplane.wire.messages import Assignment, AttemptLimits
from controlplane.worker.guardian import Guardian
from controlplane.worker.home import Home
from controlplane.worker.members import Members
from controlplane.worker.options import read_options
from controlplane.worker.runner import Runner
from controlplane.worker.task_socket import TaskSocket


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("MULLIGAN_DATA_DIR", str(tmp_path / "data"))
    made = Home("w")
    yield made
    os.close(made.lock)


@pytest.fixture
def options(tmp_path):
    return read_options(name="w", slots=2, workdir=str(tmp_path))


@pytest.fixture
def runner(home, options):
    guardian = Guardian(home.marker)
    socket = TaskSocket(home.socket)
    yield Runner(home, guardian, socket, Members(Channel(config.redis_url())), options)
    socket.close()
    guardian.close()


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
def heard(runner):
    return Listener(runner.logs)


@pytest.fixture
def run(runner, heard, request):
    runner.guardian.extend_lease(float("inf"))

    def run_it(command, stop=None, terms=None, number=1, **fields):
        terms = terms or AttemptLimits(exclusive=getattr(request, "param", False))
        argv = ["sh", "-c", command] if isinstance(command, str) else command
        return runner(Assignment(number, argv, terms, **fields), stop or threading.Event(), heard)

    return run_it
