"""Imports a worker's project, tells the scheduler of its tasks, and runs its intake and settlements."""

import logging
import threading
from dataclasses import replace as changed

from msgspec.structs import replace

from controlplane import config
from controlplane.core.parsing import names
from controlplane.core.parsing.units import format_count
from controlplane.core.scheduling.fleet import PROJECT_LABELS, Offer
from controlplane.wire.projects import Declare
from controlplane.worker import machine
from controlplane.worker.executors.executor import ProcessExecutor
from controlplane.worker.options import Options
from controlplane.worker.projects.executor import CommandFailed, ProjectExecutor
from controlplane.worker.projects.intake import IntakeSupervisor
from controlplane.worker.projects.settlements import Settler
from controlplane.worker.protocol.agent import Agent

logger = logging.getLogger(__name__)


class ProjectService:
    def __init__(self, processes: ProcessExecutor, options: Options) -> None:
        """It imports the project, which says what the worker offers."""
        assert options.project
        self.executor, self._project, self._flags = ProjectExecutor(processes, options), options.project, options.offer
        self._closing, self._reloading = threading.Event(), threading.Lock()
        self._intake: IntakeSupervisor | None = None
        self._settler: Settler | None = None
        try:
            declared = self.executor.load(self._closing)
        except CommandFailed as error:
            raise config.ConfigError(f"Cannot start the project. {error}") from None
        self._slots = options.offer.slots if self._project.has_slots else declared.slots or options.offer.slots
        machine.reserve_files(self._slots)
        self.options = changed(options, offer=self._offer())
        processes.pool.slots = self._slots
        for note in declared.notes:
            logger.warning("%s", note)

    def start(self, agent: Agent) -> None:
        self._agent = agent
        self._announce()
        if self._project.runs == "celery":
            self._settler = Settler(self.executor, agent, self._closing)
            self._intake = IntakeSupervisor(self.executor, agent)
            agent.on_settlement, agent.on_drain = self._settler.add, self._intake.stop

    def reload(self) -> None:
        with self._reloading:
            try:
                self.executor.load(self._closing)
            except CommandFailed as error:
                logger.error("The new code cannot be imported, so the old stays in use. %s", error)
                return
            self._agent.change_offer(self._offer())
            self._announce()
            if self._intake:
                self._intake.restart()

    def close(self) -> None:
        self._closing.set()
        if self._intake and self._settler:
            self._intake.close()
            self._settler.close()

    def _offer(self) -> Offer:
        declared, flags = self.executor.declaration, self._flags
        return replace(
            flags,
            slots=self._slots,
            queues=tuple(dict.fromkeys([*map(names.queue_for, declared.queues), *flags.queues])),
            labels={PROJECT_LABELS[self._project.runs]: declared.label} | flags.labels,
            runs=(self._project.runs,),
            tasks=frozenset(declared.tasks),
        )

    def _announce(self) -> None:
        declared = self.executor.declaration
        own = sum(not name.startswith("celery.") for name in declared.tasks)
        logger.info("The project of %s has %s.", declared.label, format_count(own, "task"))
        tasks = {name: replace(task, queue=names.queue_for(task.queue)) for name, task in declared.tasks.items()}
        self._agent.tell(Declare(self._project.runs, tasks, list(self._agent.offer.queues)))
