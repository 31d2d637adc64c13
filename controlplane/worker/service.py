"""Assembles a worker, and runs the thread that sends the agent's updates and checks the machine."""

import logging
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from redis import RedisError

from controlplane import config
from controlplane.core.parsing.units import format_size
from controlplane.wire import messages
from controlplane.wire.channel import Channel, orders_queue
from controlplane.worker.clock import clock
from controlplane.worker.collectives.registry import MemberRegistry
from controlplane.worker.directory import WorkerDirectory
from controlplane.worker.executors.executor import ProcessExecutor
from controlplane.worker.logs.log_queue import LogQueue
from controlplane.worker.options import Options
from controlplane.worker.processes.guardian import Guardian
from controlplane.worker.projects.service import ProjectService
from controlplane.worker.protocol.agent import Agent
from controlplane.worker.protocol.bulk_sender import BulkSender

logger = logging.getLogger(__name__)

_CHECK_EVERY = 1.0
_RECONNECT_EVERY = 0.25
_DEAF_AFTER = 3.0
_MOST_LOG_BACKLOG = 2**30


class WorkerService:
    """Owns the worker's parts from start to close. Celery runs it as a bootstep."""

    def __init__(
        self, options: Options, redis_url: str, reconnect: Callable[[], None], on_exit: Callable[[int], None]
    ) -> None:
        self._reconnect, self._on_exit = reconnect, on_exit
        self._directory = WorkerDirectory(options.name)
        self._guardian = Guardian(self._directory.marker, [self._directory.lock], self._directory.path)
        self._channel = Channel(redis_url)
        logs, members = LogQueue(self._directory.logs), MemberRegistry(self._channel)
        self._processes = ProcessExecutor(self._directory, options, logs, self._guardian, members)
        self._project = ProjectService(self._processes, options) if options.project else None
        self.options = options = self._project.options if self._project else options
        self.agent = Agent(
            options.name,
            options.offer,
            self._directory,
            self._project.executor if self._project else self._processes,
            logs,
            on_lease=self._guardian.extend_lease,
            on_group_status=members.update_status,
            idle_exit=options.idle_exit,
        )
        self.queue = orders_queue(options.name, self._directory.incarnation)
        self._thread = threading.Thread(target=self._serve, name="uplink", daemon=True)
        self._bulk_sender = BulkSender(self.agent, redis_url, self._stop_on_error)
        self._status = 0
        self._reachable = True
        self._next_check = 0.0
        self._orders_waiting_since: float | None = None

    def start(self) -> None:
        self._thread.start()
        self._bulk_sender.start()
        if self._project:
            self._project.start(self.agent)

    def reload(self) -> None:
        """Have the code imported afresh. Running attempts go on."""
        if self._project:
            self._project.reload()
        else:
            self._processes.pool.renew()
            logger.info("Functions will be imported afresh. Running attempts go on.")

    def close(self) -> None:
        if self._thread.is_alive():
            self.agent.stop_programs()
            self._thread.join()
        if self._project:
            self._project.close()
        self._bulk_sender.close()
        self.agent.close()
        self._guardian.close()
        with suppress(RedisError):
            self._channel.delete_queues([self.queue])

    def _serve(self) -> None:
        try:
            while not self.agent.drained:
                self.agent.wakeup.clear()
                self._run_periodic_checks()
                self._send()
                self.agent.wakeup.wait(min(self.agent.seconds_until_due(), _CHECK_EVERY))
            self._send(leaving=True)
            if self.agent.refusal:
                logger.error("%s", self.agent.refusal)
                self._status = 1
            elif backlog := self.agent.logs.backlog:
                logger.warning("About %s of output is not stored yet. The next start sends it.", format_size(backlog))
        except Exception:
            self._stop_on_error()
        finally:
            self._on_exit(self._status)

    def _stop_on_error(self) -> None:
        logger.exception("The worker cannot report any more, so it stops.")
        self._status = 1
        self.agent.stop_programs()

    def _send(self, leaving: bool = False) -> None:
        if not (update := self.agent.outgoing(leaving)):
            return
        try:
            self._channel.send(messages.encode(update))
        except RedisError as error:
            if self._reachable:
                logger.warning("Cannot reach Redis (%s) Programs keep running, and reports are kept.", error)
            self._reachable = False
            self.agent.repeat_everything()
            time.sleep(_RECONNECT_EVERY)
        else:
            if not self._reachable:
                logger.info("Redis is back.")
            self._reachable = True

    def _run_periodic_checks(self) -> None:
        if (now := clock()) >= self._next_check:
            self._next_check = now + _CHECK_EVERY
            self._guardian.revive()
            self.agent.note_disk(self._disk_shortage())
            self._watch_consumer(now)
            if self.agent.is_leased(clock()):
                config.note_alive()

    def _disk_shortage(self) -> str:
        if (backlog := self.agent.logs.backlog) > _MOST_LOG_BACKLOG:
            return f"{format_size(backlog)} of output has yet to be sent"
        for folder in (self.options.workdir, self._directory.path):
            try:
                free = shutil.disk_usage(folder).free
            except OSError as error:
                return f"cannot use {folder}: {error.strerror}"
            if free < self.options.min_free_disk:
                return f"{format_size(free)} free in {folder}, and it wants {format_size(self.options.min_free_disk)}"
        return ""

    def _watch_consumer(self, now: float) -> None:
        """Celery sometimes stops consuming after a reconnect: orders then wait, and none arrive."""
        waiting = False
        if self._reachable and now - self.agent.heard_at > _CHECK_EVERY:
            with suppress(RedisError):
                waiting = self._channel.unread(self.queue) > 0
        if not waiting:
            self._orders_waiting_since = None
        elif self._orders_waiting_since is None:
            self._orders_waiting_since = now
        elif now - self._orders_waiting_since > _DEAF_AFTER:
            logger.warning("Orders are waiting but none arrive. Reconnecting.")
            self._orders_waiting_since = None
            self._reconnect()
