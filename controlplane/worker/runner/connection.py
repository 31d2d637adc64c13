"""The runner's end of its socket to the worker: one line of JSON for each request, and one for each reply."""

import json
import socket
from typing import Any

_READ_BYTES = 64 * 1024
_MOST_DESCRIPTORS = 3
_JSON = json.JSONEncoder(ensure_ascii=False)


class Connection:
    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.set_inheritable(False)
        self._socket.setblocking(True)  # the app may have set a default timeout

    def receive(self) -> dict[str, Any] | None:
        """The next request, or None when the worker wants this process to exit."""
        line, descriptors = b"", []
        while not line.endswith(b"\n"):
            data, more, _, _ = socket.recv_fds(self._socket, _READ_BYTES, _MOST_DESCRIPTORS)
            if not data:
                return None
            line += data
            descriptors += more
        return {**json.loads(line.decode()), "descriptors": descriptors}

    def send(self, **reply: object) -> None:
        self._socket.sendall(_JSON.encode(reply).encode(errors="replace") + b"\n")

    def close(self) -> None:
        self._socket.close()
