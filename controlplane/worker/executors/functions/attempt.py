"""Runs one attempt of a function: gets a process that has imported it, and calls it there."""

import logging
import threading

import msgspec

from controlplane.core.outcomes import Outcome
from controlplane.core.parsing.units import format_duration
from controlplane.wire.messages import Finished
from controlplane.worker.clock import clock
from controlplane.worker.executors.functions.monitor import FunctionMonitor
from controlplane.worker.executors.functions.pool import ProcessPool, is_used_up
from controlplane.worker.executors.functions.process import FunctionProcess
from controlplane.worker.executors.output import OutputReader
from controlplane.worker.interfaces import never_started
from controlplane.worker.processes import descendants, launch
from controlplane.worker.runner.handler import OWN_PROCESS_COMMANDS
from controlplane.worker.task_api.context import AttemptContext

logger = logging.getLogger(__name__)

_TICK = 0.1


class FunctionAttempt:
    def __init__(self, pool: ProcessPool, context: AttemptContext, output: OutputReader, stop: threading.Event) -> None:
        self._pool, self._context, self._output, self._stop = pool, context, output, stop
        self._assignment, self._terms = context.assignment, context.assignment.terms
        # As far as libraries such as PyTorch know, a group's member belongs to that one group for good.
        self._idle_timeout = 0 if self._assignment.group else self._terms.idle_timeout
        self._family = pool.join(context.assignment)
        self._process: FunctionProcess | None = None  # the one that this attempt must give back or end
        self._import_cpu = 0.0  # of an import that this attempt has set off

    def run(self, own_env: dict[str, str]) -> Finished:
        try:
            while self._process is None:
                self._process = self._take_warm()
                if self._process is None and (failure := self._await_import()):
                    return failure
            report = self._call(self._process, own_env)
            if self._import_cpu and report.cpu_seconds is not None:
                report.cpu_seconds = round(report.cpu_seconds + self._import_cpu, 6)
            return report
        except BaseException:
            if process := self._process:
                process.tree.kill()
                process.wait()
                self._close(process)
            raise
        finally:
            self._pool.leave(self._family, self._process, self._idle_timeout)

    def _take_warm(self) -> FunctionProcess | None:
        is_own = self._context.command in OWN_PROCESS_COMMANDS
        return (None if is_own else self._pool.take_idle(self._family, self._assignment)) or self._pool.fork(
            self._family
        )

    def _await_import(self) -> Finished | None:
        """One attempt imports, and those that come meanwhile wait to see whether they can have forks of its process."""
        if not self._context.may_start(self._stop):
            return never_started(self._context.ticket)
        is_importer, first_import = self._pool.claim_import(self._family), self._family.first_import
        assert first_import
        if is_importer:
            try:
                return self._import()
            finally:
                first_import.set()
        first_import.wait(_TICK)
        if (waited := clock() - self._context.began) < (self._terms.init_timeout or float("inf")):
            return None
        detail = (
            f"The import was not done within attempt.init_timeout ({format_duration(self._terms.init_timeout or 0)})."
        )
        return Finished(self._context.ticket, Outcome.INIT_TIMEOUT, duration=waited, ready_after=None, detail=detail)

    def _import(self) -> Finished | None:
        key = self._family.key
        self._process = interpreter = self._pool.start_interpreter(self._family, self._assignment)
        self._context.report_started()
        monitor = FunctionMonitor(self._context, interpreter, self._output)
        reply = monitor.await_reply(self._stop)
        if reply is None or reply.exception or reply.refusal:
            monitor.end_process(self._stop)
            if reply and reply.refusal:
                raise launch.LaunchError(reply.refusal)
            report = monitor.report()
            self._close(interpreter)
            return report
        self._output.read_what_is_left()
        self._family.is_ready_on_import = self._context.ready_after is not None
        interpreter.is_loaded, interpreter.memory = True, reply.memory
        self._import_cpu = interpreter.cpu_seconds = reply.cpu_seconds
        if reply.cannot_fork:
            logger.info("The processes of %s share no memory, because its import %s.", key.app, reply.cannot_fork)
        elif self._idle_timeout and self._pool.keep_as_template(self._family, interpreter):
            self._process = None
        return None

    def _call(self, process: FunctionProcess, own_env: dict[str, str]) -> Finished:
        with self._pool.host.attempt_files(self._context, own_env, process.sandbox, process.spares) as variables:
            report, has_ended = self._exchange(process, own_env[descendants.MARKER], variables)
        if has_ended:  # only now, since the result file may have been in its sandbox
            self._close(process)
        return report

    def _exchange(self, process: FunctionProcess, marker: str, variables: dict[str, str]) -> tuple[Finished, bool]:
        """The report, and whether the process has ended."""
        call = self._assignment.function
        assert call
        # If the worker freezes after the lease check, the guardian kills the process before the call reaches it.
        process.tree.begin_attempt(marker, self._terms.exclusive)
        if not self._context.may_start(self._stop):
            process.tree.end_attempt()
            return never_started(self._context.ticket), False
        request = {"target": call.target, "arguments": msgspec.Raw(call.arguments), "envelope": call.envelope}
        process.connection.send(request | {"env": call.env | variables, "command": self._context.command})
        self._context.pid = process.pid
        if self._assignment.ready == "spawn" or self._family.is_ready_on_import:
            self._context.become_ready()
        else:
            self._context.report_started()
        monitor = FunctionMonitor(self._context, process, self._output)
        if reply := monitor.await_reply(self._stop):
            # The first call may load what all later ones use.
            process.growth = max(0, reply.memory - process.memory) if process.attempts else 0
            process.attempts, process.memory = process.attempts + (not self._context.command), reply.memory
        is_wanted = self._idle_timeout and not is_used_up(process, self._terms, self._assignment.memory)
        if reply and is_wanted and not reply.is_spent:
            process.tree.end_attempt()
            return monitor.report(), False
        monitor.end_process(self._stop)
        return monitor.report(), True

    def _close(self, process: FunctionProcess) -> None:
        self._process = None
        process.close()
