"""The requests of one web process that wait for jobs or runs to end. They live on the event loop, with no thread.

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
from apps.workflows.models import Run
from controlplane.wire.ends import EndNotices, RunId, Subject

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
        self._by_subject: dict[Subject, set[asyncio.Future[None]]] = {}
        self._room = _room()
        self._heard_at: OrderedDict[Subject, float] = OrderedDict()  # the latest notices, by subject
        self._is_subscribed = False
        self._checker: asyncio.Task[None] | None = None
        self._listener = threading.Thread(target=self._listen_forever, name="ends", daemon=True)
        self._close_at_signals()

    @property
    def has_room(self) -> bool:
        return self._room > 0 and self.closed_at is None

    async def wait(self, subject: Subject, since: float, until: float, gone: asyncio.Future[None]) -> None:
        """Returns when the job or run may be over, at `until`, or when `gone` is done. It was not over at `since`."""
        if self._heard_at.get(subject, 0) >= since:  # the notice overtook the view
            return
        woken = self._loop.create_future()
        self._by_subject.setdefault(subject, set()).add(woken)
        self._room -= 1
        if self._listener.ident is None:
            self._listener.start()
        if self._checker is None or self._checker.done():
            self._checker = self._loop.create_task(self._check_while_needed())
        try:
            await asyncio.wait([woken, gone], timeout=until - time.monotonic(), return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._room += 1
            self._by_subject[subject].remove(woken)
            if not self._by_subject[subject]:
                del self._by_subject[subject]

    def _wake(self, subjects: Iterable[Subject]) -> None:
        for subject in subjects:
            for woken in self._by_subject.get(subject, ()):
                if not woken.done():
                    woken.set_result(None)

    def _hear(self, subjects: Collection[Subject]) -> None:
        now = time.monotonic()
        for subject in subjects:
            self._heard_at[subject] = now
            self._heard_at.move_to_end(subject)
        while len(self._heard_at) > _MOST_REMEMBERED:
            self._heard_at.popitem(last=False)
        self._wake(subjects)

    def _listen_forever(self) -> None:
        notices, has_warned = EndNotices(settings.REDIS_URL), False
        while not self._loop.is_closed():
            try:
                for subjects in notices.listen():
                    self._is_subscribed, has_warned = True, False
                    with suppress(RuntimeError):  # the loop has closed
                        self._loop.call_soon_threadsafe(self._hear, subjects)
            except (RedisError, OSError) as error:
                if not has_warned:
                    logger.warning("Requests with `wait` will answer later, as Redis sends no notices: %s", error)
                self._is_subscribed, has_warned = False, True
                time.sleep(_CHECK_EVERY)
                while not (self._by_subject or self._loop.is_closed()):  # an ACL may forbid it for good
                    time.sleep(_CHECK_EVERY)

    async def _check_while_needed(self) -> None:
        while self._by_subject:
            await asyncio.sleep(_CHECK_EVERY if self._is_subscribed else _CHECK_WITHOUT_NOTICES)
            if subjects := set(self._by_subject):
                self._wake(await self._loop.run_in_executor(self._threads, _over_or_deleted, subjects))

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
        self._wake(self._by_subject)


def _room() -> int:
    """Three quarters of the clients that `mulligan web` has open files for, so that others can still connect."""
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return MOST_WAITERS if files == resource.RLIM_INFINITY else min(MOST_WAITERS, (files - 128) * 3 // 8)


def _over_or_deleted(subjects: set[Subject]) -> set[Subject]:
    close_old_connections()
    job_ids = [each for each in subjects if isinstance(each, int)]
    run_ids = [each.id for each in subjects if isinstance(each, RunId)]
    try:
        jobs = Job.objects.filter(Q(ended_at=None) | Q(is_stopping=True), id__in=job_ids).values_list("id", flat=True)
        runs = Run.objects.filter(ended_at=None, id__in=run_ids).values_list("id", flat=True)
        return subjects.difference(jobs, map(RunId, runs))
    except DatabaseError:  # nothing can end meanwhile
        return set()
