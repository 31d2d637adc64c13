"""Keeps a Celery project's intake process running, and passes its calls on to the scheduler."""

import logging
import threading
import time
from typing import Any

import msgspec

from controlplane.core.parsing import names
from controlplane.core.scheduling.fleet import PROJECT_LABELS
from controlplane.wire.projects import LARGEST_ENVELOPE, Delivery, Revoke, Take
from controlplane.worker.clock import clock
from controlplane.worker.projects.executor import CommandFailed, ProjectExecutor
from controlplane.worker.protocol.agent import Agent
from controlplane.worker.task_api.calls import Call

logger = logging.getLogger(__name__)

_COMMIT_TIME = 2.0  # after this, messages go back to the broker
_BYTES_IN_A_SECOND = 2**20
_RESTART_AFTER = 1.0


class IntakeSupervisor:
    def __init__(self, executor: ProjectExecutor, agent: Agent) -> None:
        self._executor, self._agent = executor, agent
        self._stop, self._is_stopped = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._supervise, name="intake", daemon=True)
        self._thread.start()

    def restart(self) -> None:
        self._stop.set()

    def stop(self) -> None:
        self._is_stopped.set()
        self._stop.set()

    def close(self) -> None:
        self.stop()
        self._thread.join()

    @property
    def _broker(self) -> str:
        return self._agent.offer.labels[PROJECT_LABELS["celery"]]

    def _supervise(self) -> None:
        calls = {"take": self._take, "revoke": self._revoke, "active": self._active, "drain": self._drain}
        while True:
            self._stop = stop = threading.Event()
            if self._is_stopped.is_set():
                return
            try:
                self._executor.command("intake", {"largest": LARGEST_ENVELOPE}, stop, calls=calls)
            except (CommandFailed, OSError) as error:
                if not stop.is_set():
                    logger.warning("Intake has stopped, and starts again. %s", error)
            stop.wait(_RESTART_AFTER)

    def _take(self, call: Call) -> dict[str, Any] | None:
        """None unless the jobs are committed."""
        queues = {queue: names.queue_for(queue) for queue in call.arguments["queues"]}
        deliveries = msgspec.convert(call.arguments["deliveries"], list[Delivery])
        for delivery in deliveries:
            delivery.queue = queues[delivery.queue]
        patience = _COMMIT_TIME + sum(len(delivery.envelope) for delivery in deliveries) / _BYTES_IN_A_SECOND
        answer = self._agent.ask(Take(self._broker, list(queues.values()), deliveries), patience)
        if answer is None or answer.refusal:
            return None
        return {
            "left": answer.left,
            "room": {own: answer.room[name] for own, name in queues.items() if name in answer.room},
        }

    def _revoke(self, call: Call) -> list[str]:
        """The ids that have no job. It outlasts any outage, and the intake process too."""
        answer = self._agent.ask(
            Revoke(self._broker, list(map(str, call.arguments["ids"])), bool(call.arguments["terminate"]))
        )
        return answer.unknown if answer else []

    def _active(self, call: Call) -> list[dict[str, Any]]:
        return [
            {
                "target": task.target,
                "envelope": task.envelope,
                "pid": context.pid,
                "began": time.time() - (clock() - context.began),
            }
            for context in self._executor.processes.running()
            if (task := context.assignment.function) and task.envelope
        ]

    def _drain(self, call: Call) -> None:
        logger.info("Draining, as `celery control shutdown` asks.")
        self._agent.drain()
