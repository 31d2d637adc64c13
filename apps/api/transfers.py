"""Moving bodies between clients and temporary files, on the event loop and within time limits."""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import psutil
from django.conf import settings

from apps.api.parsing import TooLarge

logger = logging.getLogger(__name__)

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

TIMEOUT = 30  # seconds for which a client may stall
BUFFER = 128 * 2**10  # bytes of a body that are kept in memory
_SLOWEST_UPLOAD = 1024  # bytes a second
_DISCARD_FOR = 1  # seconds


class _Buffer(SpooledTemporaryFile[bytes]):
    def rollover(self) -> None:
        with suppress(OSError):  # a read-only container has no folder for it, and then it stays in memory
            super().rollover()


def new_buffer() -> IO[bytes]:
    return _Buffer(BUFFER)


async def receive_body(headers: dict[bytes, bytes], receive: Receive, body: IO[bytes]) -> None:
    """Raises TooLarge, TimeoutError or ConnectionAbortedError unless the whole of it arrives."""
    limit, length = settings.DATA_UPLOAD_MAX_MEMORY_SIZE, int(headers.get(b"content-length", 0))
    if length > limit:
        if b"expect" not in headers:
            await _discard(receive)
        raise TooLarge
    if not length and b"transfer-encoding" not in headers:
        return
    now = asyncio.get_running_loop().time
    deadline, has_more = now() + TIMEOUT, True
    while has_more:
        async with asyncio.timeout_at(deadline):
            message = await receive()
        if message["type"] == "http.disconnect":
            raise ConnectionAbortedError
        size, has_more = body.write(message["body"]), message["more_body"]
        if body.tell() > limit:
            if has_more:
                await _discard(receive)
            raise TooLarge
        deadline = min(deadline + size / _SLOWEST_UPLOAD, now() + TIMEOUT)


async def _discard(receive: Receive) -> None:
    """Many clients send everything before they read, and would meet a closed connection instead of the answer."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_DISCARD_FOR):
            while (await receive()).get("more_body"):
                pass


async def disconnection(receive: Receive) -> None:
    """Returns when the client is gone. Granian's `send` does not say so."""
    while (await receive())["type"] != "http.disconnect":
        pass


async def send_body(send: Send, body: IO[bytes], is_last: bool) -> None:
    """Sends what has been written to the buffer, and empties it."""
    left = body.tell()
    body.seek(0)
    while True:
        left -= len(block := body.read(BUFFER // 2))
        async with asyncio.timeout(TIMEOUT):
            await send({"type": "http.response.body", "body": block, "more_body": bool(left) or not is_last})
        if not left:
            break
    body.seek(0)
    body.truncate()


@cache
def limit_sockets(port: int) -> None:
    """Has Linux queue little for a client that does not read, and then drop it.

    Granian has no such setting, and keeps a connection until it has written what it was given. New connections
    inherit these options from the listening socket.
    """
    if not hasattr(socket, "TCP_USER_TIMEOUT"):
        return
    try:
        sockets = psutil.Process().net_connections("tcp")
    except (psutil.Error, OSError) as error:  # a sandbox may hide /proc/net
        logger.warning("Clients that stop reading will stay connected, since sockets cannot be listed: %s", error)
        return
    for found in sockets:
        if found.laddr and found.laddr.port == port:
            with suppress(OSError), socket.fromfd(found.fd, found.family, found.type) as duplicate:  # it may be closed
                duplicate.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, TIMEOUT * 1000)
                duplicate.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, BUFFER)
