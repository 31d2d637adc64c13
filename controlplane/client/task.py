"""A running program's line to its worker. It needs only the standard library."""

import json
import os
import socket
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

SOCKET = "MULLIGAN_TASK_SOCKET"
TOKEN = "MULLIGAN_TASK_TOKEN"


class TaskError(Exception):
    """A call was refused. The message says why."""


class NotInTask(TaskError):
    """Mulligan did not start this program."""


class Task:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._socket, self._token = environ[SOCKET], environ[TOKEN]
        self._result_file = Path(environ["MULLIGAN_RESULT_FILE"])
        self.job_id = int(environ["MULLIGAN_JOB_ID"])
        self.index = int(environ["MULLIGAN_TASK_INDEX"])
        self.attempt = int(environ["MULLIGAN_ATTEMPT"])
        self.size = int(environ["MULLIGAN_SIZE"])
        self.is_driver = self.index < 0

    def ready(self) -> None:
        """Say that starting up is over. A failure from now on is a process failure."""
        self._call("ready")

    def add(self, params: Mapping[str, Any] | None = None, key: str | None = None) -> bool:
        """For the driver of an open array: add a task, unless one has this key. Returns whether it was added."""
        return bool(self.add_many([params or {}], None if key is None else [key]))

    def add_many(self, items: Iterable[Mapping[str, Any]], keys: Iterable[str] | None = None) -> int:
        """Add up to 10,000 tasks, or none if one is refused. Returns how many were new, once they are stored."""
        return int(self._call("add", items=[dict(item) for item in items], keys=list(keys or ())))

    def set_result(self, result: object) -> None:
        self._result_file.write_text(json.dumps(result, allow_nan=False))

    def _call(self, call: str, **arguments: Any) -> Any:
        request = json.dumps({"token": self._token, "call": call, **arguments}).encode() + b"\n"
        # A connection for each call, so that threads and forked children cannot mix up their answers.
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as answers:
            try:
                connection.connect(self._socket)
                connection.sendall(request)
            except BrokenPipeError:
                pass  # it was refused before its end, and the answer says why
            except OSError as error:
                raise TaskError(f"Cannot reach the worker: {error}") from error
            line = answers.readline()
        if not line:
            raise TaskError("The worker did not answer.")
        answer = json.loads(line)
        if "error" in answer:
            raise TaskError(answer["message"])
        return answer["value"]


def current_task() -> Task:
    if SOCKET not in os.environ:
        raise NotInTask(f"This works only in a program that Mulligan started: {SOCKET} is not set.")
    return Task(os.environ)
