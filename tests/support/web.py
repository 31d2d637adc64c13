"""More web processes on a cluster's database, and requests that are written straight to a socket."""

import socket
import sys
from contextlib import contextmanager, suppress

import httpx

from tests.support.servers import free_port
from tests.support.waiting import until

MIB = 2**20
JOB = b'{"app": "script", "params": {"script": "true"}, "not_before": "2999-01-01"}'


@contextmanager
def another_web(cluster, *flags, timeout=30, temporary_folder=None):
    """Its URL. It starts with a low limit on open files, as under many service managers."""
    program = f"""
import resource, tempfile
tempfile.tempdir = {temporary_folder!r}
from controlplane.cli import main, server
resource.setrlimit(resource.RLIMIT_NOFILE, (128, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
server.load("apps.api.transfers.new_buffer").__globals__["TIMEOUT"] = {timeout}
main.main()"""
    port = free_port()
    with serving(cluster, port, "-c", program, "web", "--bind", f"127.0.0.1:{port}", *flags) as url:
        yield url


@contextmanager
def serving(cluster, port, *arguments):
    url = f"http://127.0.0.1:{port}"
    cluster.spawn("other", [sys.executable, *arguments], cluster.env)

    def answers():
        with suppress(httpx.TransportError):
            return cluster.api.http.get(f"{url}/healthz")

    try:
        until(answers, "web", 60)
        yield url
    finally:
        cluster.kill("other")


@contextmanager
def sending(url, text):
    with socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=20) as client:
        client.sendall(text)
        yield client


def post(cluster, length):
    headers = f"Host: localhost\r\nAuthorization: Bearer {cluster.seed.token}\r\nContent-Length: {length}"
    return f"POST /api/v1/jobs/ HTTP/1.1\r\n{headers}\r\n\r\n".encode()
