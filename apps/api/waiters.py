"""The requests of one web process that wait for jobs to be over. They live on the event loop, and hold no thread.

A notice over Redis wakes them. In case it is lost, one query for all of them runs every second.
"""

import asyncio
import logging
import resource
import signal
import threading
import time
from collections import OrderedDict
from collections.abc import Collection, Iterable
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import Any

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import close_old_connections
from django.db.models import Q
from redis import RedisError

from apps.jobs.models import Job
from controlplane.wire.ends import EndNotices

logger = logging.getLogger(__name__)

MOST_WAITERS = 1500
_CHECK_EVERY = 1.0
_CHECK_WITHOUT_NOTICES = 0.2
_MOST_REMEMBERED = 10_000


class Waiters:
    def __init__(self, threads: Executor) -> None:
        """Make it on the event loop. The shared query runs in `threads`."""
        self.closed_at: float | None = None  # when the process was told to stop
        self._loop, self._threads = asyncio.get_running_loop(), threads
        self._by_job: dict[int, set[asyncio.Future[None]]] = {}
        self._room = _room()
        self._heard_at: OrderedDict[int, float] = OrderedDict()  # the latest notices, by job
        self._is_subscribed = False
        self._checker: asyncio.Task[None] | None = None
        self._listener = threading.Thread(target=self._listen_forever, name="ends", daemon=True)
        self._close_at_signals()

    @property
    def has_room(self) -> bool:
        return self._room > 0 and self.closed_at is None

    async def wait(self, job: int, since: float, until: float, gone: asyncio.Future[None]) -> None:
        """Returns when the job may be over, at `until`, or when `gone` is done. It was not over at `since`."""
        if self._heard_at.get(job, 0) >= since:  # the notice overtook the view
            return
        woken = self._loop.create_future()
        self._by_job.setdefault(job, set()).add(woken)
        self._room -= 1
        if self._listener.ident is None:
            self._listener.start()
        if self._checker is None or self._checker.done():
            self._checker = self._loop.create_task(self._check_while_needed())
        try:
            await asyncio.wait([woken, gone], timeout=until - time.monotonic(), return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._room += 1
            self._by_job[job].remove(woken)
            if not self._by_job[job]:
                del self._by_job[job]

    def _wake(self, jobs: Iterable[int]) -> None:
        for job in jobs:
            for woken in self._by_job.get(job, ()):
                if not woken.done():
                    woken.set_result(None)

    def _hear(self, jobs: Collection[int]) -> None:
        now = time.monotonic()
        for job in jobs:
            self._heard_at[job] = now
            self._heard_at.move_to_end(job)
        while len(self._heard_at) > _MOST_REMEMBERED:
            self._heard_at.popitem(last=False)
        self._wake(jobs)

    def _listen_forever(self) -> None:
        notices, has_warned = EndNotices(settings.REDIS_URL), False
        while not self._loop.is_closed():
            try:
                for jobs in notices.listen():
                    self._is_subscribed, has_warned = True, False
                    with suppress(RuntimeError):  # the loop has closed
                        self._loop.call_soon_threadsafe(self._hear, jobs)
            except (RedisError, OSError) as error:
                if not has_warned:
                    logger.warning("Requests with `wait` will answer later, as Redis sends no notices: %s", error)
                self._is_subscribed, has_warned = False, True
                time.sleep(_CHECK_EVERY)
                while not (self._by_job or self._loop.is_closed()):  # an ACL may forbid it for good
                    time.sleep(_CHECK_EVERY)

    async def _check_while_needed(self) -> None:
        while self._by_job:
            await asyncio.sleep(_CHECK_EVERY if self._is_subscribed else _CHECK_WITHOUT_NOTICES)
            if jobs := set(self._by_job):
                self._wake(await self._loop.run_in_executor(self._threads, _over_or_deleted, jobs))

    def _close_at_signals(self) -> None:
        """ASGI tells of a shutdown only after the last request has ended, so this listens beside the server."""
        if threading.current_thread() is threading.main_thread():
            for signum in (signal.SIGTERM, signal.SIGINT):
                if callable(handler := signal.getsignal(signum)):
                    signal.signal(signum, partial(self._on_signal, handler))

    def _on_signal(self, servers_handler: Any, signum: int, frame: FrameType | None) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._close)
        servers_handler(signum, frame)

    def _close(self) -> None:
        self.closed_at = self.closed_at or time.monotonic()
        self._wake(self._by_job)


def _room() -> int:
    """Three quarters of the clients that `mulligan web` has open files for, so that others can still connect."""
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return MOST_WAITERS if files == resource.RLIM_INFINITY else min(MOST_WAITERS, (files - 128) * 3 // 8)


def _over_or_deleted(jobs: set[int]) -> set[int]:
    close_old_connections()
    try:
        going_on = Job.objects.filter(Q(ended_at=None) | Q(is_stopping=True), id__in=jobs)
        return jobs.difference(going_on.values_list("id", flat=True))
    except DatabaseError:  # no job can end meanwhile
        return set()
