import json
import socketserver
import tempfile
import threading
import time
from fractions import Fraction

import pytest

from mulligan import NotInTask, TaskError, current_task


@pytest.fixture
def calls(monkeypatch):
    """What reaches the socket of an attempt."""
    received = []

    class Recorder(socketserver.StreamRequestHandler):
        def handle(self):
            received.append(json.loads(self.rfile.readline()))
            self.wfile.write(b'{"value": null}\n')

    with tempfile.TemporaryDirectory() as folder, socketserver.UnixStreamServer(f"{folder}/s", Recorder) as server:
        given = {"TASK_SOCKET": f"{folder}/s", "TASK_TOKEN": folder, "RESULT_FILE": f"{folder}/result"}
        for name, value in (given | {"JOB_ID": "1", "TASK_INDEX": "0", "ATTEMPT": "1", "SIZE": "1"}).items():
            monkeypatch.setenv(f"MULLIGAN_{name}", value)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield received
        server.shutdown()


def test_the_task_follows_the_token_in_a_process_that_serves_many_attempts(calls, monkeypatch):
    first = current_task()
    assert current_task() is first
    monkeypatch.setenv("MULLIGAN_TASK_TOKEN", "second")
    monkeypatch.setenv("MULLIGAN_JOB_ID", "2")
    current_task().ready()
    assert (first.job_id, current_task().job_id, calls) == (1, 2, [{"token": "second", "call": "ready"}])
    monkeypatch.delenv("MULLIGAN_TASK_TOKEN")
    with pytest.raises(NotInTask, match="inside the function, and not at import"):
        current_task()


def test_progress_sends_each_percent_and_the_end_but_not_each_step(calls):
    task, began = current_task(), time.monotonic()
    for done in range(100_001):
        task.progress(done, 100_000)
    assert {call["done"] for call in calls} >= set(range(0, 100_001, 1000))
    assert len(calls) <= 102 + (time.monotonic() - began) / 0.1


def test_progress_sends_a_new_message_and_takes_other_kinds_of_number(calls):
    task = current_task()
    task.progress(1, message="reading")
    task.progress(1, message="writing")
    task.progress(Fraction(1, 2), 0)
    sent = [(call["done"], call["total"], call["message"]) for call in calls]
    assert sent == [(1, None, "reading"), (1, None, "writing"), (0.5, 0, "")]
    with pytest.raises(TaskError, match="total: Give a number, and not '9'"):
        task.progress(1, "9")
