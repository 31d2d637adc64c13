"""Clients of the web process that stop, or all but stop, part of the way through a request."""

import socket
import threading
from contextlib import ExitStack, contextmanager, suppress

import httpx

_POST = "POST /api/v1/jobs/ HTTP/1.1\r\n{headers}"
# What each kind sends at first, and then again and again.
KINDS = {
    "silent": ("", ""),
    "half-sent headers": (_POST, ""),
    "dripped headers": (_POST + "X-Slow: ", "x"),
    "half-sent body": (_POST + "Content-Length: 2000000\r\n\r\n" + " " * 1_000_000, ""),
    "dripped body": (_POST + "Content-Length: 100000\r\n\r\n", " "),
    "half-sent chunk": (_POST + "Transfer-Encoding: chunked\r\n\r\nff\r\n ", ""),
    "dripped chunks": (_POST + "Transfer-Encoding: chunked\r\n\r\n", "1\r\n \r\n"),
    "unread answer": ("GET {path} HTTP/1.1\r\n{headers}\r\n", ""),
}


@contextmanager
def stalled_clients(url, token, count, kinds=KINDS, path="/api/schema/"):
    """The sockets of `count` clients of each kind. For an unread answer, give the path of a large one."""
    address, ended, drips = httpx.URL(url), threading.Event(), {}
    headers = f"Host: {address.host}\r\nAuthorization: Bearer {token}\r\n"

    def drip():
        while not ended.wait(0.5):
            for client, text in drips.items():
                with suppress(OSError):
                    client.sendall(text)

    with ExitStack() as stack:
        for first, again in [KINDS[kind] for kind in kinds] * count:
            client = stack.enter_context(socket.socket())
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            client.settimeout(10)
            client.connect((address.host, address.port))
            client.sendall(first.format(headers=headers, path=path).encode())
            drips[client] = again.encode()
        threading.Thread(target=drip, daemon=True).start()
        stack.callback(ended.set)
        yield list(drips)
