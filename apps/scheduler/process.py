"""The scheduler's process, which `mulligan scheduler` runs."""

import logging
import signal
import threading
from contextlib import suppress
from datetime import datetime

from django.conf import settings
from django.db import connection
from django.utils import timezone
from kombu.exceptions import KombuError
from redis import RedisError

from apps.scheduler.batch_writer import OUTAGES
from apps.scheduler.housekeeper_process import HousekeeperProcess, is_worthwhile
from apps.scheduler.leadership import LeaderElection, LeadershipLost
from apps.scheduler.loop import Scheduler, tick
from apps.scheduler.publisher import Publisher
from apps.scheduler.throttle import PassThrottle, hold_off
from apps.webhooks.services.dispatcher import WebhookDispatcher
from controlplane import config
from controlplane.wire.channel import Channel, Inbox

logger = logging.getLogger(__name__)


class SchedulerProcess:
    """The main loop: waits for messages or timers and runs a pass, or stands by while another scheduler leads.

    It outlasts outages of the database and Redis, and ends on SIGTERM or SIGINT.
    """

    def __init__(self) -> None:
        self._stopping = threading.Event()
        self._leadership = LeaderElection()
        self._housekeeper = HousekeeperProcess() if is_worthwhile() else None
        self._channel = Channel(settings.REDIS_URL, takes_logs=not self._housekeeper)
        self._publisher = Publisher(settings.REDIS_URL, self._channel)
        self._scheduler: Scheduler | None = None
        self._due_at: datetime | None = timezone.now()
        self._last_status = ""
        self._throttle = PassThrottle()
        self._collected: list[bytes] = []

    def serve(self) -> None:
        for signum in (signal.SIGTERM, signal.SIGINT):
            signal.signal(signum, lambda *_: self._stopping.set())
        if not self._housekeeper:
            WebhookDispatcher(lambda: self._leadership.epoch is not None).start()
        while not self._stopping.is_set():
            try:
                self._step()
                continue
            except LeadershipLost:
                pass
            except OUTAGES as error:
                self._log_status(logging.WARNING, f"Cannot use the database: {' '.join(str(error).split())}")
                connection.close()
            except (RedisError, KombuError, OSError) as error:
                self._log_status(logging.WARNING, f"Cannot reach Redis: {error}")
            except Exception:
                logger.exception("A pass failed.")
            self._scheduler, self._collected = None, []
            self._stopping.wait(tick().total_seconds())
        if self._housekeeper:
            with suppress(RedisError):
                if self._scheduler:
                    self._scheduler.housekeeping.flush()
            self._housekeeper.stop()
        with suppress(*OUTAGES):
            self._leadership.release()

    def _step(self) -> None:
        is_leading = self._leadership.acquire(timezone.now())
        if self._housekeeper:
            self._housekeeper.follow(self._leadership.epoch)
        if not is_leading:
            self._log_status(logging.INFO, "Standing by: another scheduler leads.")
            config.note_alive()
            raise LeadershipLost
        self._scheduler = self._scheduler or Scheduler(
            self._leadership, self._publisher, self._channel if self._housekeeper else None
        )
        try:
            inbox = self._receive()
        except RedisError as error:
            self._log_status(logging.WARNING, f"Cannot reach Redis: {error}")
            self._stopping.wait(tick().total_seconds())
            inbox = None
        self._due_at = self._scheduler.run_once(began := timezone.now(), inbox)
        if gap := self._throttle.min_gap(self._scheduler.dispatcher, began, bool(inbox and inbox.woken)):
            left = min(gap, gap - (timezone.now() - began).total_seconds())
            self._collected = hold_off(self._channel, left, self._stopping)
        if inbox is not None:
            self._log_status(logging.INFO, "Scheduling.")
            config.note_alive()

    def _receive(self) -> Inbox:
        if collected := self._collected:
            self._collected = []
            inbox = self._channel.receive(0)
            inbox.updates[:0] = collected
            return inbox
        wait = tick() if self._due_at is None else self._due_at - timezone.now()
        if wait >= tick():
            return self._channel.receive(tick().total_seconds())
        return self._channel.receive_punctually(wait.total_seconds())

    def _log_status(self, level: int, status: str) -> None:
        if status != self._last_status:
            logger.log(level, "%s", status)
            self._last_status = status
