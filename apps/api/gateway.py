"""Serves Django over ASGI so that no thread, and so no database connection, ever waits for a client.

A view runs once its whole request has arrived, and its answer is sent after the thread is free again. Django's own ASGI
handler opens a thread and a database connection for each request, and reads a streamed answer into memory. The adapters
for WSGI keep a thread until the client has read everything.
"""

import asyncio
import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import IO, Any, NamedTuple

from django.core import signals
from django.core.handlers.asgi import ASGIRequest
from django.core.handlers.base import BaseHandler
from django.db import InterfaceError, OperationalError, close_old_connections
from django.http import HttpResponseBase, JsonResponse, StreamingHttpResponse

from apps.api import health, transfers
from apps.api.parsing import TooLarge
from apps.api.transfers import Message, Receive, Send

logger = logging.getLogger(__name__)

MOST_CLIENTS = 2000
_VIEW_THREADS = 8
_STREAM_THREADS = 2


class _Reply(NamedTuple):
    start: Message
    stream: StreamingHttpResponse | None = None  # without one, the whole body is in the answer's buffer


class Gateway:
    def __init__(self) -> None:
        self._django = BaseHandler()
        self._django.load_middleware()
        self._views = ThreadPoolExecutor(_VIEW_THREADS, "view")
        self._streams = ThreadPoolExecutor(_STREAM_THREADS, "stream")  # apart, so that downloads delay no view
        self._queued = 0

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        transfers.limit_sockets(int(scope["server"][1]))
        with suppress(ConnectionAbortedError, TimeoutError), transfers.new_buffer() as answer:
            with transfers.new_buffer() as body:
                reply = await self._respond(scope, receive, body, answer)
            await send(reply.start)
            if reply.stream:
                await self._stream(reply.stream, answer, receive, send)
            else:
                await transfers.send_body(send, answer, is_last=True)

    async def _respond(self, scope: Message, receive: Receive, body: IO[bytes], answer: IO[bytes]) -> _Reply:
        try:
            await transfers.receive_body(dict(scope["headers"]), receive, body)
            request = _request(scope, body)
        except TooLarge as error:
            return _refuse(answer, error.status_code, error.default_code, error.default_detail)
        except TimeoutError:
            return _refuse(answer, 408, "too_slow", "The body stalled, or came at under 1 KiB a second. Send it again.")
        except (ValueError, LookupError):
            return _refuse(answer, 400, "parse_error", "The URL or Content-Type cannot be read. Percent-encode UTF-8.")
        if health.probe_at(request.path_info) is health.healthz:  # it waits for nothing, so it needs no thread
            return self._run_view(request, answer)
        if self._queued >= MOST_CLIENTS:  # a client that gives up frees its connection, but its request stays queued
            return _refuse(answer, 503, "overloaded", "Too many requests are waiting. Try again shortly.")
        self._queued += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._views, self._run_view, request, answer)
        finally:
            self._queued -= 1

    def _run_view(self, request: ASGIRequest, answer: IO[bytes]) -> _Reply:
        signals.request_started.send(sender=type(self), scope=request.scope)
        response: Any = self._django.get_response(request)
        has_body = request.method != "HEAD"
        if has_body and response.streaming and "Content-Length" not in response:
            return _Reply(_start(response), response)
        with closing(response):
            for part in response if has_body else ():
                answer.write(part)
        return _Reply(_start(response))

    async def _stream(self, response: StreamingHttpResponse, answer: IO[bytes], receive: Receive, send: Send) -> None:
        """Its parts may be made in different threads, so a stream must keep no cursor or transaction between them."""
        in_thread, parts, is_last = asyncio.get_running_loop().run_in_executor, iter(response), False
        gone = asyncio.create_task(transfers.disconnection(receive))
        try:
            while not (is_last or gone.done()):
                is_last = await in_thread(self._streams, _fill, parts, answer)
                await transfers.send_body(send, answer, is_last)
        except (OperationalError, InterfaceError) as error:  # the client sees that the answer has no end
            logger.warning("Cannot use the database: %s", " ".join(str(error).split()))
        finally:
            gone.cancel()
            self._streams.submit(response.close)


def _request(scope: Message, body: IO[bytes]) -> ASGIRequest:
    request = ASGIRequest(scope, body)
    request.META["CONTENT_LENGTH"] = str(body.tell())  # or a chunked body would pass for empty
    body.seek(0)
    # A proxy that was spoken to in HTTP/2 may send each cookie in its own header, and Django joins them with commas.
    request.META["HTTP_COOKIE"] = b"; ".join(v for name, v in scope["headers"] if name == b"cookie").decode("latin-1")
    return request


def _fill(parts: Iterator[bytes], answer: IO[bytes]) -> bool:
    """Writes the next parts, and says whether they were the last."""
    close_old_connections()
    for part in parts:
        answer.write(part)
        if answer.tell() >= transfers.BUFFER:
            return False
    return True


def _start(response: HttpResponseBase) -> Message:
    cookies = [("Set-Cookie", cookie.OutputString()) for cookie in response.cookies.values()]
    headers = [(name.encode(), value.encode("latin-1")) for name, value in (*response.items(), *cookies)]
    return {"type": "http.response.start", "status": response.status_code, "headers": headers}


def _refuse(answer: IO[bytes], status: int, code: str, detail: str) -> _Reply:
    """In the form of the API's errors. Part of the body may be unread, so the connection cannot be used again."""
    kind = "client_error" if status < 500 else "server_error"
    content = {"type": kind, "errors": [{"code": code, "detail": detail, "attr": None}]}
    response = JsonResponse(content, status=status, headers={"Connection": "close"})
    response["Content-Length"] = answer.write(response.content)
    return _Reply(_start(response))
