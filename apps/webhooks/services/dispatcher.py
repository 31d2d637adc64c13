"""Sends notifications beside the scheduler, so that no receiver can hold up scheduling or another receiver.

One thread does all the work on the database, through one connection. Another runs the event loop that waits for
receivers.
"""

import asyncio
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from queue import Empty, SimpleQueue
from typing import NamedTuple

from django.db import DatabaseError, InterfaceError, connection
from django.db.models import QuerySet
from django.utils import timezone

from apps.webhooks.models import Delivery, Webhook
from apps.webhooks.services import deliveries, sending
from apps.webhooks.services.apprise.sender import AppriseSender

logger = logging.getLogger(__name__)

_LOOK_EVERY = 1.0
_TIDY_EVERY = 5  # looks
_LONGEST_REST = 30
# Receivers that are tried at once: so many that are failing, and so many others. Each takes an open file.
_AT_ONCE = {True: 200, False: 500}


class _NextBatch(NamedTuple):
    """When a webhook's next batch may start, and the rest that comes before it."""

    at: float = 0
    rest: float = 0
    url: str = ""  # a new one need not wait


class WebhookDispatcher:
    def __init__(self, is_leading: Callable[[], bool]) -> None:
        self._is_leading = is_leading
        self._loop = asyncio.new_event_loop()
        self._results: SimpleQueue[Callable[[], None]] = SimpleQueue()  # from the loop, for the database's thread
        self._apprise = AppriseSender()
        self._busy: dict[int, bool] = {}  # whether it was failing, by webhook id
        self._turns: dict[int, _NextBatch] = {}

    def start(self) -> None:
        for work in (self._loop.run_forever, self._serve):
            threading.Thread(target=work, name="webhooks", daemon=True).start()

    def _serve(self) -> None:
        for look in count(1):
            next_look = time.monotonic() + _LOOK_EVERY
            with suppress(Empty):
                while (left := next_look - time.monotonic()) > 0:
                    record = self._results.get(timeout=left)
                    with _surviving():
                        record()
            with _surviving():
                if self._is_leading() and Webhook.objects.exists():  # cheaper than what follows
                    self._start_batches(deliveries.webhooks_with_due(timezone.now()))
                    if look % _TIDY_EVERY == 0:
                        deliveries.tidy(timezone.now())

    def _start_batches(self, webhooks: QuerySet[Webhook]) -> None:
        busy = Counter(self._busy.values())
        for webhook in sorted(webhooks, key=lambda webhook: (bool(webhook.failing_since), self._turn(webhook))):
            is_failing = bool(webhook.failing_since)
            is_ready = webhook.pk not in self._busy and self._turn(webhook).at <= time.monotonic()
            if is_ready and busy[is_failing] < _AT_ONCE[is_failing]:
                batch = deliveries.due(webhook, timezone.now())
                self._busy[webhook.pk] = is_failing
                busy[is_failing] += 1
                asyncio.run_coroutine_threadsafe(self._send_batch(webhook, batch), self._loop)

    def _turn(self, webhook: Webhook) -> _NextBatch:
        turn = self._turns.get(webhook.pk)
        return turn if turn and turn.url == webhook.url else _NextBatch()

    async def _send_batch(self, webhook: Webhook, batch: list[Delivery]) -> None:
        tried, is_down = 0, False
        try:
            async for delivery, answer in sending.send_batch(webhook, batch, self._apprise):
                self._results.put(partial(deliveries.record, webhook, delivery, answer, timezone.now()))
                tried, is_down = tried + 1, answer.is_down
        except Exception:
            logger.exception("Sending to %s failed.", webhook)
            is_down = True
        self._results.put(partial(self._end_batch, webhook, is_down, has_more=tried == deliveries.BATCH))

    def _end_batch(self, webhook: Webhook, is_down: bool, has_more: bool) -> None:
        """A receiver that is down gets one try after each rest, however many deliveries wait."""
        del self._busy[webhook.pk]
        rest = min(max(1, 2 * self._turn(webhook).rest), _LONGEST_REST) if is_down else 0
        self._turns[webhook.pk] = _NextBatch(time.monotonic() + rest, rest, webhook.url)
        if has_more and self._is_leading():
            self._start_batches(deliveries.webhooks_with_due(timezone.now()).filter(id=webhook.pk))


@contextmanager
def _surviving() -> Iterator[None]:
    try:
        yield
    except (DatabaseError, InterfaceError):  # the scheduler reports an outage
        connection.close()
    except Exception:
        logger.exception("Sending webhooks failed.")
