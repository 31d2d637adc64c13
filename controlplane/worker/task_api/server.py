"""The local socket on which programs call their worker: one line of JSON in, one out.

A token in each attempt's environment says who calls, and is worthless once the attempt has ended.
"""

import json
import os
import socket
import socketserver
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from controlplane import config
from controlplane.core.collectives.operations import Failed
from controlplane.core.parsing import values
from controlplane.core.parsing.errors import BadValue, Invalid, quote
from controlplane.worker.task_api.calls import CALLS, ENDED, Call
from controlplane.worker.task_api.context import AttemptContext
from controlplane.worker.task_api.group_calls import GROUP_CALLS
from mulligan.task import SOCKET, TOKEN

_LONGEST_LINE = 32 * 2**20
_CALLS = CALLS | GROUP_CALLS


class TaskSocket(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, path: Path) -> None:
        path.unlink(missing_ok=True)  # the worker's lock proves that no other worker listens on it
        super().__init__(str(path), _CallHandler)
        self.socket.setblocking(False)  # `restore` may replace it between a poll and the accept
        self.on_tick: Callable[[], None] = lambda: None  # called ten times a second, until it is closed
        self._path = path
        self._attempts: dict[str, AttemptContext] = {}
        threading.Thread(target=self.serve_forever, args=[0.1], name="task-socket", daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()
        self._path.unlink(missing_ok=True)

    def service_actions(self) -> None:
        self.on_tick()

    def is_reachable(self) -> bool:
        return os.access(self._path, os.W_OK)

    def restore(self) -> None:
        """Listen again if the file was deleted, under the descriptor that the serving thread polls."""
        if self.is_reachable():
            return
        if config.private_dir(self._path.parent).lstat().st_uid != os.getuid():  # it may be in /tmp
            raise config.ConfigError(f"{self._path.parent} belongs to another user.")
        self._path.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as fresh:
            fresh.bind(str(self._path))
            fresh.listen(self.request_queue_size)
            fresh.setblocking(False)
            os.dup2(fresh.fileno(), self.fileno(), inheritable=False)

    def register(self, context: AttemptContext) -> dict[str, str]:
        """Accept the attempt's token. Returns the environment variables that its program needs to call."""
        self._attempts[context.token] = context
        return {SOCKET: str(self._path), TOKEN: context.token}

    def unregister(self, context: AttemptContext) -> None:
        del self._attempts[context.token]

    def running(self) -> list[AttemptContext]:
        return list(self._attempts.values())

    def answer(self, line: bytes, caller_is_there: Callable[[], bool]) -> dict[str, Any]:
        context = None
        try:
            if len(line) > _LONGEST_LINE:
                raise BadValue("The call is larger than 32 MiB.")
            call = values.mapping(values.load_json(line))
            if (context := self._attempts.get(str(call.get("token")))) is None:
                raise BadValue(ENDED)
            if (handle := _CALLS.get(name := str(call.get("call"))) or context.extra_calls.get(name)) is None:
                raise BadValue(f"This worker does not know the call {quote(call.get('call'))}. Upgrade it.")
            return {"value": handle(Call(context, call, caller_is_there))}
        except (BadValue, Invalid, Failed) as error:
            in_flight = bool(context and context.member and context.member.pending)
            return {"error": getattr(error, "kind", "refused"), "message": str(error), "in_flight": in_flight}


class _CallHandler(socketserver.StreamRequestHandler):
    server: TaskSocket

    def handle(self) -> None:
        with suppress(OSError):  # the program has gone
            if line := self.rfile.readline(_LONGEST_LINE + 1):
                self.wfile.write(json.dumps(self.server.answer(line, self._is_there)).encode() + b"\n")

    def _is_there(self) -> bool:
        try:
            self.connection.send(b"", socket.MSG_DONTWAIT)
        except OSError:
            return False
        return True
