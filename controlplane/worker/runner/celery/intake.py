"""The intake process. It turns the broker's messages into jobs, and is Celery's worker for all but running tasks.

So remote control, bootsteps, the worker's signals and an embedded beat work as they do today.
"""

import logging
import multiprocessing.process
import os
import threading
import time
from contextlib import suppress
from typing import Any

import billiard.process
from celery import signals
from celery.concurrency.base import BasePool

from .. import worker_calls
from . import control, envelopes
from .deliveries import Describer
from .sources import Source, Taken, open_source

logger = logging.getLogger("celery.worker.intake")

_ASK_EVERY = 0.5
_RECONNECT_AFTER = 1.0
_STOP_TIME = 5.0


def serve(worker: Any, largest: int) -> None:
    """Until SIGTERM."""
    app, intake = worker.app, Intake(worker, largest)
    _without_pool(worker)
    _adopt_processes(worker)
    app.amqp.TaskConsumer = lambda channel, **options: app.amqp.Consumer(channel, queues=[], **options)
    control.install(worker)
    signals.worker_shutting_down.connect(intake.stop, weak=False)
    if worker.hub:
        worker.hub.reset()  # its poller would be shared with the template's other forks
    worker.quiet = True
    # As in Celery, no message is taken until the bootsteps have started, and so none of them forks beside this thread.
    signals.worker_ready.connect(lambda **signal: intake.start(), weak=False)
    try:
        worker.start()
    finally:
        intake.stop()
        if intake.is_alive():
            intake.join(_STOP_TIME)


def _without_pool(worker: Any) -> None:
    unused, pool = worker.pool, BasePool(worker.concurrency, app=worker.app)
    worker.pool = worker.consumer.pool = pool
    for step in worker.steps:
        if getattr(step, "obj", None) is unused:
            step.obj = pool


def _adopt_processes(worker: Any) -> None:
    """Bootsteps, such as that of -B, made them before the fork, and only a process's maker may start it."""
    for step in (*worker.steps, *worker.consumer.steps):
        for value in vars(step).values():
            if isinstance(value, billiard.process.BaseProcess | multiprocessing.process.BaseProcess):
                vars(value)["_parent_pid"] = os.getpid()


class Intake(threading.Thread):
    def __init__(self, worker: Any, largest: int) -> None:
        super().__init__(name="intake", daemon=True)
        self._worker, self._app, self._largest = worker, worker.app, largest
        self._queues = list(worker.app.amqp.queues.consume_from.values())
        self._stopping = threading.Event()

    def stop(self, **signal: object) -> None:
        self._stopping.set()

    def run(self) -> None:
        problem = ""
        while not self._stopping.is_set():
            try:
                # No connection while the scheduler is away, so that the broker keeps its messages for other workers.
                if answer := self._send([]):
                    with self._app.connection_for_read(heartbeat=self._app.conf.broker_heartbeat) as connection:
                        connection.ensure_connection(max_retries=1)
                        source = open_source(connection, self._queues)
                        problem = ""
                        self._take_until_unanswered(source, answer["room"])
            except Exception as error:
                if problem != (problem := repr(error)):
                    logger.warning("Cannot take messages from the broker, and will keep trying: %s", problem)
                self._stopping.wait(_RECONNECT_AFTER)

    def _take_until_unanswered(self, source: Source, room: dict[str, int]) -> None:
        describer = Describer(self._app, source.connection.transport.driver_type, self._largest)
        asked_at = time.monotonic()
        while not self._stopping.is_set():
            batch = source.take(room)
            if not batch and (all(room.values()) or time.monotonic() < asked_at + _ASK_EVERY):
                continue
            answer, asked_at = None, time.monotonic()
            try:
                answer = self._send([describer.describe(taken) for taken in batch])
            finally:
                left = set(answer["left"] if answer else range(len(batch)))
                source.put_back([taken for position, taken in enumerate(batch) if position in left])
            if answer is None:
                return
            source.acknowledge(accepted := [taken for position, taken in enumerate(batch) if position not in left])
            room = answer["room"]
            for taken in accepted if signals.task_received.receivers else ():
                self._send_received(taken)

    def _send(self, deliveries: list[dict[str, Any]]) -> Any:
        return worker_calls.call("take", queues=[queue.name for queue in self._queues], deliveries=deliveries)

    def _send_received(self, taken: Taken) -> None:
        with suppress(Exception):  # its job says so if it is unreadable, or its task is unknown here
            task = self._app.tasks[envelopes.fields_of(taken.message)["task"]]
            request = envelopes.request_for(self._worker, taken.message, task)
            signals.task_received.send(sender=self._worker.consumer, request=request)
