"""Sends webhooks from threads of its own, one for each receiver, so that none can hold up scheduling or another."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

from django.db import DatabaseError, InterfaceError, connection
from django.db.models import Exists, OuterRef
from django.utils import timezone

from apps.common.statements import fetch
from apps.webhooks import sending
from apps.webhooks.models import Delivery, Webhook

logger = logging.getLogger(__name__)

_LOOK_EVERY = 1.0
_TIDY_EVERY = 5  # looks
_LONGEST_REST = 30


class Courier:
    def __init__(self, is_leading: Callable[[], bool]) -> None:
        self._is_leading = is_leading
        self._busy: set[int] = set()

    def start(self) -> None:
        threading.Thread(target=self._serve, name="webhooks", daemon=True).start()

    def _serve(self) -> None:
        for look in count(1):
            time.sleep(_LOOK_EVERY)
            if self._is_leading():
                with _surviving():
                    self._look(tidies=look % _TIDY_EVERY == 0)

    def _look(self, tidies: bool) -> None:
        if not fetch("SELECT 1 FROM webhooks_webhook LIMIT 1"):  # cheaper than what follows
            return
        due = Delivery.objects.filter(webhook=OuterRef("pk"), next_at__lte=timezone.now())
        for webhook in set(Webhook.objects.filter(Exists(due), enabled=True).values_list("id", flat=True)) - self._busy:
            self._busy.add(webhook)
            threading.Thread(target=self._deliver, args=[webhook], name="webhooks", daemon=True).start()
        if tidies:
            sending.tidy(timezone.now())

    def _deliver(self, webhook: int) -> None:
        """A receiver that is down gets one try after each rest, however many deliveries wait."""
        rest = 1
        with _surviving(), sending.new_client() as http:
            while self._is_leading() and not sending.send_due(http, webhook):
                time.sleep(rest)
                rest = min(2 * rest, _LONGEST_REST)
        self._busy.discard(webhook)
        connection.close()


@contextmanager
def _surviving() -> Iterator[None]:
    try:
        yield
    except (DatabaseError, InterfaceError):  # the scheduler reports an outage
        connection.close()
    except Exception:
        logger.exception("Sending webhooks failed.")
