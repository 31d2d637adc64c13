import resource
import socket
from typing import Any

from django.db import connections
from django.utils.module_loading import import_string
from granian.constants import HTTPModes, Interfaces
from granian.http import HTTP1Settings
from granian.log import LogLevels
from granian.server import Server

from controlplane.cli import server
from controlplane.config import ConfigError

_APPLICATION = "controlplane.asgi.application"
_SPARE_FILES = 128  # for the database, Redis and the server itself
_FINISHING = 20  # seconds for requests that are under way at SIGTERM


def free_address(host: str, port: int) -> str:
    """The host's address, if the port is free. Granian would share a taken port, and split its requests."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, socket.AF_INET6 if ":" in host else socket.AF_INET)[0]
        socket.create_server(address, family=family).close()
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise ConfigError(f"Cannot listen on {host}:{port}: {cause}. Choose another address or port.") from error
    return str(address[0])


def serve(bind: str, processes: int) -> None:
    host, _, port = bind.rpartition(":")
    if not (port.isascii() and port.isdigit() and 0 < int(port) < 65536):
        raise ConfigError(f"--bind: {bind} has no port. Give HOST:PORT, such as 127.0.0.1:8000.")
    address = free_address(host.strip("[]") or "127.0.0.1", int(port))
    server.announce_problems(needs_redis=False)
    server.load(_APPLICATION)
    connections.close_all()  # a connection must not cross the fork
    timeout, buffer = server.load("apps.api.transfers.TIMEOUT"), server.load("apps.api.transfers.BUFFER")
    Server(
        _APPLICATION,
        address=address,
        port=int(port),
        interface=Interfaces.ASGINL,
        workers=processes,
        backpressure=_make_room(server.load("apps.api.gateway.MOST_CLIENTS")),
        http=HTTPModes.http1,  # the time limit for headers holds neither for HTTP/2 nor while the version is unknown
        http1_settings=HTTP1Settings(header_read_timeout=timeout * 1000, max_buffer_size=buffer),
        websockets=False,
        log_level=LogLevels.error,
        respawn_failed_workers=True,
        workers_kill_timeout=_FINISHING,
    ).serve(target_loader=_load)


def _make_room(clients: int) -> int:
    """Raises the limit on open files, and says how many clients fit. Each may need a socket and a temporary file."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    files = 2 * clients + _SPARE_FILES
    if hard != resource.RLIM_INFINITY:
        files = min(files, hard)
    if 0 <= soft < files:
        resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
    return (files - _SPARE_FILES) // 2


def _load(target: str) -> Any:
    # Granian's own loader would put the current folder, with any `apps` in it, first on the import path.
    return import_string(target)
