import os

import pytest

from controlplane import config
from controlplane.wire.channel import Channel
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
