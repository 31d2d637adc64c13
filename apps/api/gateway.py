"""Serves Django over ASGI so that no thread, and so no database connection, ever waits for a client.

A view runs once its whole request has arrived, and its answer is sent after the thread is free again. Django's own ASGI
handler opens a thread and a database connection for each request, and reads a streamed answer into memory. The adapters
for WSGI keep a thread until the client has read everything.

Nor does a thread wait for a job. A view that is asked to wait returns, and is run again when there is an answer.
"""

import asyncio
import io
import logging
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import cached_property
from typing import IO, Any, NamedTuple

from django.core import signals
from django.core.handlers.asgi import ASGIRequest
from django.core.handlers.base import BaseHandler
from django.db import InterfaceError, OperationalError, close_old_connections
from django.http import HttpResponseBase, JsonResponse, StreamingHttpResponse

from apps.api import health, long_poll, transfers
from apps.api.long_poll import LongPoll
from apps.api.parsing import TooLarge
from apps.api.transfers import Message, Receive, Send
from apps.api.waiters import Waiters

logger = logging.getLogger(__name__)

MOST_CLIENTS = 2000
_VIEW_THREADS = 8
_STREAM_THREADS = 2
_RESUMED_AT_ONCE = 2  # views of requests that have waited: the end of one job may wake a thousand
_ANSWERING_AT_SHUTDOWN = 1  # seconds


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
        self._resuming = asyncio.Semaphore(_RESUMED_AT_ONCE)

    @cached_property
    def _waiters(self) -> Waiters:
        """Made at the first request, which is after the fork and on the event loop."""
        return Waiters(self._views)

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
        return await self._answer(request, receive, answer)

    async def _answer(self, request: ASGIRequest, receive: Receive, answer: IO[bytes]) -> _Reply:
        poll, waiters, began = LongPoll(), self._waiters, time.monotonic()
        reply = await self._in_view_thread(request, poll, answer)
        if not poll.is_held:
            return reply
        gone = asyncio.create_task(transfers.disconnection(receive))
        try:
            while poll.is_held and poll.awaited and poll.until:
                if is_admitted := waiters.has_room:
                    await waiters.wait(poll.awaited, began, poll.until, gone)
                else:
                    poll.stop_waiting()
                async with self._resuming:
                    if gone.done():
                        raise ConnectionAbortedError
                    began = time.monotonic()
                    reply = await self._resume(dict(request.scope), poll, answer)
                if not is_admitted:  # an idle connection would keep its place too
                    reply.start["headers"].append((b"Connection", b"close"))
        finally:
            gone.cancel()
        return reply

    async def _resume(self, scope: Message, poll: LongPoll, answer: IO[bytes]) -> _Reply:
        """Runs the view again from the start, so a token that has been revoked meanwhile is refused."""
        poll.is_held = False
        answer.seek(0)
        answer.truncate()
        if closed_at := self._waiters.closed_at:
            poll.stop_waiting()
            # A submission is always answered, or its sender would not learn the job's id.
            if scope["method"] != "POST" and time.monotonic() > closed_at + _ANSWERING_AT_SHUTDOWN:
                return _refuse(answer, 503, "shutting_down", "This web process is stopping. Ask again.")
        return await self._in_view_thread(_request(scope, io.BytesIO()), poll, answer)

    async def _in_view_thread(self, request: ASGIRequest, poll: LongPoll, answer: IO[bytes]) -> _Reply:
        request.META[long_poll.META_KEY] = poll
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
