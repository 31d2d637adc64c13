"""Runs the housekeeper in a child of the scheduler, so that it can have a core of its own."""

import logging
import multiprocessing
import os
import signal
import sys
import time
from contextlib import suppress
from typing import Any

import msgspec
from django.conf import settings
from django.db import connection, connections
from django.utils import timezone
from kombu.exceptions import KombuError
from redis import RedisError

from apps.common.database import on_postgresql
from apps.policies.queries import PolicyResolver
from apps.scheduler import reports
from apps.scheduler.batch_writer import OUTAGES, BatchWriter
from apps.scheduler.housekeeper import Housekeeper
from apps.scheduler.leadership import HousekeeperFence, LeadershipLost
from apps.scheduler.loop import decode, tick
from apps.scheduler.publisher import Publisher
from apps.scheduler.scheduler_pass import SchedulerPass
from apps.scheduler.statistics import Statistics
from apps.webhooks.services.dispatcher import WebhookDispatcher
from controlplane.wire.channel import Channel, HousekeepingInbox
from controlplane.wire.messages import LogMessage

logger = logging.getLogger(__name__)

_NOT_LEADING, _STOP = 0, -1
_EXIT_TIME = 3.0
_LOOK_EVERY = 0.05


def is_worthwhile() -> bool:
    """SQLite has one writer at a time, so a second process would only wait. Off Linux, a fork is not safe."""
    return on_postgresql() and sys.platform == "linux"


class HousekeeperProcess:
    """The scheduler's handle on the child. It is a fork, which shares memory and is ready at once."""

    def __init__(self) -> None:
        self._context = multiprocessing.get_context("fork")
        self._epoch = self._context.RawValue("q", _NOT_LEADING)
        self._child: Any = None

    def follow(self, epoch: int | None) -> None:
        """Tell it in which term this scheduler leads, if any, and start it unless it runs."""
        self._epoch.value = epoch or _NOT_LEADING
        if epoch and not (self._child and self._child.is_alive()):
            if self._child:
                logger.error("The housekeeper ended with status %s, and is started again.", self._child.exitcode)
            connections.close_all()  # or the two would share one
            self._child = self._context.Process(target=_serve, args=(self._epoch, os.getpid()), name="housekeeper")
            self._child.start()

    def stop(self) -> None:
        self._epoch.value = _STOP
        if self._child:
            self._child.join(_EXIT_TIME)
            self._child.kill()


def _serve(epoch: Any, parent: int) -> None:
    for signum in (signal.SIGTERM, signal.SIGINT):  # its parent stops it, after the last statistics
        signal.signal(signum, signal.SIG_IGN)
    channel, term, lost = Channel(settings.REDIS_URL), None, _NOT_LEADING
    publisher = Publisher(settings.REDIS_URL, channel)
    WebhookDispatcher(lambda: epoch.value not in (_STOP, _NOT_LEADING, lost)).start()
    while (wanted := epoch.value) != _STOP and os.getppid() == parent:
        if wanted in (_NOT_LEADING, lost):
            term = None
            time.sleep(_LOOK_EVERY)
            continue
        try:
            term = term if term and term.epoch == wanted else _Term(wanted, channel, publisher)
            term.run_once()
            continue
        except LeadershipLost:  # its parent may be frozen, and not know
            lost = wanted
        except OUTAGES:  # the leader logs outages
            connection.close()
        except (RedisError, KombuError, OSError):
            pass
        except Exception:
            logger.exception("Housekeeping failed.")
        time.sleep(tick().total_seconds())
    with suppress(LeadershipLost, RedisError, KombuError, OSError, *OUTAGES):
        if term:
            term.run_once(is_last=True)


class _Term:
    def __init__(self, epoch: int, channel: Channel, publisher: Publisher) -> None:
        self.epoch, self._channel, self._publisher = epoch, channel, publisher
        with (fence := HousekeeperFence(epoch)).fenced():
            pass  # waits for the last transaction of the housekeeper before it
        self._writer, self._housekeeper = BatchWriter(fence), Housekeeper()
        self._upkeep_at, self._is_behind = 0.0, False

    def run_once(self, is_last: bool = False) -> None:
        wait = 0 if self._is_behind or is_last else tick().total_seconds()
        try:
            inbox = self._channel.receive_housekeeping(wait)
        except RedisError:  # pruning and notifications go on
            time.sleep(wait)
            inbox = HousekeepingInbox()
        current = SchedulerPass(timezone.now(), PolicyResolver(), self._writer, self._publisher)
        for payload in inbox.statistics:
            self._housekeeper.note(msgspec.msgpack.decode(payload, type=Statistics))
        reports.record_logs(current, decode(inbox.logs, LogMessage))
        self._publisher.publish()
        if upkeep := is_last or bool(inbox.statistics) or time.monotonic() >= self._upkeep_at:
            self._upkeep_at = time.monotonic() + 2 * tick().total_seconds()  # the leader reports twice as often
        self._housekeeper.run(current, upkeep)
        self._is_behind = current.has_more_work
