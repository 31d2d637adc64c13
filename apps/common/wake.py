"""Telling the scheduler to look at the database now. It looks twice a second anyway, so this may fail."""

import time
from functools import cache

from django.conf import settings
from django.db import transaction
from redis import RedisError

from controlplane.wire.channel import Channel

_TIMEOUT = 0.25
_REST_AFTER_FAILURE = 2.0


class _Waker:
    def __init__(self, url: str) -> None:
        self._channel = Channel(url, timeout=_TIMEOUT)
        self._resting_until = 0.0

    def ring(self) -> None:
        if time.monotonic() >= self._resting_until:
            try:
                self._channel.wake()
            except RedisError:  # a frozen Redis must not slow every request
                self._resting_until = time.monotonic() + _REST_AFTER_FAILURE


_bell = cache(_Waker)


def wake_scheduler() -> None:
    transaction.on_commit(_bell(settings.REDIS_URL).ring)
