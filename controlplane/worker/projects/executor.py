"""Runs a project's tasks, and the worker's own commands, in processes that have imported the project."""

import threading
from collections.abc import Callable, Mapping
from itertools import count
from typing import Any

import msgspec
from msgspec.structs import replace

from controlplane.core.outcomes import Outcome, format_outcome, tell
from controlplane.core.parsing import names
from controlplane.wire.messages import (
    Answer,
    Assignment,
    AssignmentId,
    AttemptLimits,
    Finished,
    FunctionCall,
    Request,
    Started,
)
from controlplane.wire.projects import DeclaredTask
from controlplane.worker.executors.executor import ProcessExecutor
from controlplane.worker.interfaces import Reporter
from controlplane.worker.options import Options
from controlplane.worker.processes import tags
from controlplane.worker.projects.console import Console
from controlplane.worker.task_api.context import AttemptContext

_IMPORT_TIME = 600
_IDLE_TIME = 300
_HARMLESS = ("MULLIGAN_URL", "MULLIGAN_DATA_DIR")  # its other settings may hold credentials

TimeLimits = tuple[float | None, float | None]  # hard and soft


class Declaration(msgspec.Struct):
    """What a project says of itself once it is imported."""

    label: str  # see PROJECT_LABELS
    tasks: dict[str, DeclaredTask]
    queues: list[str]  # those that the worker is to serve, by the project's own names
    slots: int | None = None
    time_limits: dict[str, TimeLimits] = {}  # by task
    max_attempts: int | None = None  # this and `max_memory` stand where the policy has no process.* value
    max_memory: int | None = None
    notes: list[str] = []  # on flags and settings that have no effect


class _Envelope(msgspec.Struct):
    time_limits: TimeLimits = (None, None)


class CommandFailed(Exception):
    def __init__(self, report: Finished) -> None:
        raised = report.exception
        ending = format_outcome(
            report.outcome, report.exit_code, report.signal, *([raised.classes[0], raised.message] if raised else [])
        )
        is_refusal = report.outcome == Outcome.LAUNCH_ERROR
        super().__init__(report.detail if is_refusal else tell("The project's process", ending, report.detail))
        self.outcome = report.outcome


class _Unreported:
    """The `Reporter` of a command, which the scheduler does not know of."""

    def __init__(self, may_start: Callable[[], bool]) -> None:
        self._may_start = may_start

    def started(self, report: Started, began: float) -> None:
        pass

    def is_leased(self, since: float) -> bool:
        return self._may_start()

    def ask(self, request: Request, patience: float | None = None) -> Answer | None:
        return None


class ProjectExecutor:
    """Each import of the project is a generation. One that fails leaves the last in use."""

    declaration: Declaration

    def __init__(self, processes: ProcessExecutor, options: Options) -> None:
        assert options.project
        self.processes, self._project, self._secrets = processes, options.project, options.offer.secrets
        kept = (*_HARMLESS, *self._secrets)
        self._env = {n: value for n, value in self._project.env.items() if n in kept or not n.startswith("MULLIGAN_")}
        self._generations, self._generation = count(1), ""
        self._numbers = count(tags.PER_WORKER // 2)  # far from those of assignments and processes

    def load(self, stop: threading.Event) -> Declaration:
        generation = f"the project (import {next(self._generations)})"
        try:
            declared = self.command("declare", {}, stop, generation=generation)
        except CommandFailed:
            self.processes.pool.renew(generation)
            raise
        self.declaration, earlier = msgspec.json.decode(declared or "", type=Declaration), self._generation
        self._generation = generation
        self.processes.pool.renew(earlier)
        return self.declaration

    def run(self, assignment: Assignment, stop: threading.Event, reporter: Reporter) -> Finished:
        call, terms, declared = assignment.function, assignment.terms, self.declaration
        assert call
        of_task = declared.time_limits.get(call.target, (None, None))
        of_message = msgspec.json.decode(call.envelope or "{}", type=_Envelope).time_limits
        hard, soft = of_message[0] or of_task[0], of_message[1] or of_task[1]
        own = replace(
            terms,
            timeout=min(filter(None, (terms.timeout, hard)), default=None),
            soft_timeout=soft,
            max_attempts=terms.max_attempts or declared.max_attempts,
            max_memory=terms.max_memory or declared.max_memory,
        )
        report = self.processes.run(self._in_project(replace(assignment, terms=own), self._generation), stop, reporter)
        if report.exception and report.exception.queue:
            report.exception = replace(report.exception, queue=names.queue_for(report.exception.queue))
        if report.outcome == Outcome.SUCCEEDED and report.exit_code == 0:  # it has called sys.exit(0)
            report.outcome, report.detail = Outcome.EXIT, f"It exited before the task returned. {report.detail}".strip()
        if own.timeout != terms.timeout:
            report.detail = report.detail.replace("attempt.timeout", "its time_limit")
        return report

    def command(
        self,
        name: str,
        arguments: object,
        stop: threading.Event,
        *,
        timeout: float | None = None,
        calls: Mapping[str, Callable[[Any], Any]] | None = None,
        generation: str = "",
        may_start: Callable[[], bool] = lambda: True,
    ) -> str | None:
        """Its result as JSON. It takes no slot, and may make these `calls` on the task socket."""
        terms = AttemptLimits(timeout, init_timeout=_IMPORT_TIME, exit_grace=2, idle_timeout=_IDLE_TIME)
        call = FunctionCall("", 0, name, arguments=msgspec.json.encode(arguments).decode())
        assignment = self._in_project(
            Assignment(next(self._numbers), [], terms, function=call), generation or self._generation
        )
        context = AttemptContext(AssignmentId("", assignment.number), assignment, _Unreported(may_start))
        context.command, context.extra_calls = name, calls or {}
        report = self.processes.run_context(context, Console(), stop)
        if report.outcome != Outcome.SUCCEEDED:
            raise CommandFailed(report)
        return report.result

    def close(self) -> None:
        self.processes.close()

    def _in_project(self, assignment: Assignment, generation: str) -> Assignment:
        """All the project's tasks share its processes, unless their apps set variables."""
        assert assignment.function
        project = self._project
        return replace(
            assignment,
            argv=[project.runs, *project.arguments],
            function=replace(assignment.function, app=generation, version=0, python=project.python),
            env=self._env | assignment.env,
            pass_env=list(self._secrets),
            cwd=None,
        )
