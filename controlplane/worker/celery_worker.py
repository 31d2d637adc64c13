"""Runs `WorkerService` inside a Celery worker, whether `mulligan worker` or `celery worker` starts it."""

import logging
import signal
import threading
import time
import warnings
from typing import Any

from celery import bootsteps
from celery.apps.worker import Worker
from celery.exceptions import SecurityWarning
from celery.worker import state
from celery.worker.consumer import Consumer

from controlplane import config, findings, hangup, logs, mounts
from controlplane.core.parsing.errors import Invalid
from controlplane.core.parsing.units import format_count
from controlplane.wire import broker, checks
from controlplane.worker.options import Options, read_options
from controlplane.worker.service import WorkerService

logger = logging.getLogger(__name__)

# The flags that `celery worker` lacks; its -n, -Q and -c stand for --name, --queues and --slots.
EXTRA_FLAGS = (
    *("name", "slots", "label", "host", "cpus", "memory", "gpus", "pass_env", "min_free_disk"),
    *("sandbox", "mount", "hide", "idle_exit"),
)
_RECONNECT_EVERY = 0.5


class FastReconnectConsumer(Consumer):  # type: ignore[misc]
    _next_try_at = 0.0

    def ensure_connected(self, conn: Any) -> Any:
        """Try every half second. Celery's own wait grows to 30 s, by which time the worker counts as lost."""
        self.first_connection_attempt = False
        # Celery does not wait at all if it can connect and then may not read.
        time.sleep(max(0, self._next_try_at - time.monotonic()))
        self._next_try_at = time.monotonic() + _RECONNECT_EVERY
        return conn.ensure_connection(interval_start=_RECONNECT_EVERY, interval_step=0, callback=state.maybe_shutdown)


class ServiceStep(bootsteps.StartStopStep):  # type: ignore[misc]
    requires = ("celery.worker.components:Pool",)

    def start(self, worker: "MulliganWorker") -> None:
        worker.service.start()

    def stop(self, worker: "MulliganWorker") -> None:
        worker.service.close()

    terminate = stop


class MulliganWorker(Worker):  # type: ignore[misc]
    def __init__(self, options: Options | None = None, **celery_flags: Any) -> None:
        logs.configure()
        try:
            options = options or _from_celery_flags(celery_flags)
            findings.announce([*checks.check_redis(config.redis_url()), *mounts.check_data_folder()])
            self.service = WorkerService(options, config.redis_url(), self._reconnect, self._exit)
            self.mulligan = self.service.options
        except (Invalid, config.ConfigError) as error:
            logger.error("%s", error)
            raise SystemExit(2) from None
        self._signals_received = 0
        self.app.agent = self.service.agent
        self.app.amqp.queues.add(broker.queue(self.service.queue))
        self.app.steps["worker"].add(ServiceStep)
        # Running programs as the worker's user is the purpose here, and no message is unpickled.
        warnings.simplefilter("ignore", SecurityWarning)
        # One thread takes the orders, in sequence; each attempt then has a thread of its own.
        fixed = {
            "hostname": f"mulligan@{self.mulligan.name}",
            "queues": [self.service.queue],
            "pool": "threads",
            "pool_cls": "threads",
            "concurrency": 1,
            "autoscale": None,
            "prefetch_multiplier": 0,
            "consumer_cls": FastReconnectConsumer,
            "without_gossip": True,
            "without_mingle": True,
            "without_heartbeat": True,
        }
        super().__init__(**(celery_flags | fixed))

    def setup_logging(self, colorize: bool | None = None) -> bool:
        logs.configure(self.logfile, debug=self.loglevel == logging.DEBUG)
        return True

    def emit_banner(self) -> None:
        offer = self.mulligan.offer
        queues = ", ".join(offer.queues) or "every queue"
        slots = format_count(offer.slots, "slot") + (", in sandboxes" if offer.sandbox else "")
        logger.info("Worker %s serves %s with %s.", self.mulligan.name, queues, slots)
        for warning in self.mulligan.warnings:
            logger.warning("%s", warning)

    def install_platform_tweaks(self, worker: Worker) -> None:
        """Celery's handlers would stop consuming at once, but a draining worker must still hear a cancel."""
        for signum in (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT):
            signal.signal(signum, self._on_signal)
        self._terminal = hangup.Terminal()
        signal.signal(signal.SIGHUP, self._on_hangup)

    def _on_hangup(self, signum: int, frame: object) -> None:
        if self._terminal.has_closed():
            self._on_signal(signum, frame)
        else:
            threading.Thread(target=self.service.reload, daemon=True).start()

    def _on_signal(self, signum: int, frame: object) -> None:
        self._signals_received += 1
        gentle = self._signals_received == 1 and signum != signal.SIGQUIT
        threading.Thread(target=self._shut_down, args=[gentle], daemon=True).start()  # a handler may take no lock

    def _shut_down(self, gentle: bool) -> None:
        if gentle:
            logger.info("Draining: running programs may finish. Signal again to stop them.")
            self.service.agent.drain()
        else:
            logger.info("Stopping the running programs; their tasks will run elsewhere.")
            self.service.agent.stop_programs()

    def _reconnect(self) -> None:
        def fail() -> None:
            raise self.consumer.connection_errors[0]("the consumer had gone deaf")

        self.hub.call_soon(fail)

    def _exit(self, status: int) -> None:
        state.should_stop = status
        self.hub.call_soon(lambda: None)  # wakes the loop, which then sees the flag


def _from_celery_flags(flags: dict[str, Any]) -> Options:
    given = {name: value for name in EXTRA_FLAGS if (value := flags.pop(name, None)) is not None}
    given.setdefault("name", str(flags.get("hostname") or "").removeprefix("celery@"))
    given.setdefault("slots", flags.get("concurrency") or None)
    return read_options(**given, queues=",".join(flags.get("queues") or ()))
