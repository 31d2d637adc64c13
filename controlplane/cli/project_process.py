"""A project's process that serves a command in the terminal, with no worker around it."""

import json
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from controlplane.config import ConfigError
from controlplane.worker import runner
from controlplane.worker.executors.functions.process import Reply

_IMPORT_TIME = 600
_COMMAND_TIME = 120
_EXIT_TIME = 5


class ProjectFailed(ConfigError):
    """The project's process has raised, died or hung."""


class ProjectProcess:
    """It is started by the first command, and again by the next one after it has died."""

    def __init__(self, python: str, arguments: Sequence[str], folder: Path, env: Mapping[str, str]) -> None:
        self._argv = [python, "-u", str(Path(runner.__file__).with_name("start.py").resolve()), *arguments]
        self._folder = folder
        self._env = {name: value for name, value in env.items() if not name.startswith("MULLIGAN_")}
        self._process: subprocess.Popen[bytes] | None = None

    def command(self, name: str, arguments: object) -> Any:
        if self._process is None:
            self._start()
        request = {"command": name, "arguments": arguments, "env": {}}
        return json.loads(self._exchange(msgspec.json.encode(request) + b"\n", _COMMAND_TIME).result or "null")

    def close(self, patience: float = _EXIT_TIME) -> None:
        if process := self._process:
            self._process = None
            self._replies.close()
            self._socket.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(patience)
            process.kill()
            process.wait()

    def _start(self) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            try:
                # A session of its own, so that Ctrl-C does not stop it halfway through a batch.
                self._process = subprocess.Popen(
                    self._argv,
                    env=self._env,
                    cwd=self._folder,
                    stdin=theirs.fileno(),
                    stdout=sys.stderr,
                    start_new_session=True,
                )
            except OSError as error:
                self._socket.close()
                raise ProjectFailed(f"Cannot start the project. {error.filename}: {error.strerror}.") from None
        self._replies = self._socket.makefile("rb")
        try:
            self._exchange(b"", _IMPORT_TIME)
        except ProjectFailed as error:
            self.close()
            raise ProjectFailed(f"Cannot start the project. {error}") from None

    def _exchange(self, request: bytes, timeout: float) -> Reply:
        self._socket.settimeout(timeout)
        try:
            self._socket.sendall(request)
            reply = msgspec.json.decode(self._replies.readline(), type=Reply)
        except (OSError, msgspec.DecodeError) as error:
            self.close(patience=0)
            ending = f"did not answer within {timeout} s" if isinstance(error, TimeoutError) else "has died"
            raise ProjectFailed(f"The project's process {ending}.") from None
        if raised := reply.exception:
            raise ProjectFailed(f"The project's process raised {raised.classes[0]}: {raised.message}")
        if reply.refusal or reply.exit_code is not None:
            raise ProjectFailed(reply.refusal or f"The project's code called exit({reply.exit_code}).")
        return reply
