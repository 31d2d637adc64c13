"""Telling the web processes that jobs and runs are over. They also look for themselves, so this may fail."""

import os
import threading
import time
from collections import deque
from collections.abc import Sequence
from functools import cache

from django.conf import settings
from django.db import transaction
from redis import RedisError

from controlplane.wire.ends import EndNotices, Subject

_MOST_UNSENT = 10_000
_REST_AFTER_FAILURE = 0.5


class _Announcer:
    """Publishes from a thread of its own, so that a slow Redis delays no pass and no request."""

    def __init__(self, url: str) -> None:
        self._notices = EndNotices(url)
        self._unsent: deque[Subject] = deque(maxlen=_MOST_UNSENT)
        self._has_news = threading.Event()
        threading.Thread(target=self._publish_forever, name="announcer", daemon=True).start()

    def add(self, ended: Sequence[Subject]) -> None:
        self._unsent.extend(ended)
        self._has_news.set()

    def _publish_forever(self) -> None:
        while self._has_news.wait():
            self._has_news.clear()
            try:
                if ended := [self._unsent.popleft() for _ in range(len(self._unsent))]:
                    self._notices.publish(ended)
            except (RedisError, OSError):
                time.sleep(_REST_AFTER_FAILURE)


@cache
def _announcer(url: str, process: int) -> _Announcer:
    """One for each process, since a thread does not survive a fork."""
    return _Announcer(url)


def announce_ends(ended: Sequence[Subject]) -> None:
    """Once the transaction has committed."""

    def announce() -> None:
        _announcer(settings.REDIS_URL, os.getpid()).add(ended)

    transaction.on_commit(announce, robust=True)
