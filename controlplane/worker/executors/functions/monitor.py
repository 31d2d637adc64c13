"""Watches a function's process through its import or through one call."""

import os
import signal
import threading

from controlplane.core.outcomes import Outcome, Raised
from controlplane.core.parsing.errors import BadValue, quote
from controlplane.core.parsing.units import format_duration
from controlplane.wire.messages import Finished
from controlplane.worker.clock import clock
from controlplane.worker.executors.functions.process import FunctionProcess, Reply
from controlplane.worker.executors.monitor import TICK_WHILE_POLLING, ProcessMonitor
from controlplane.worker.executors.output import OutputReader
from controlplane.worker.executors.result import compact
from controlplane.worker.task_api.context import AttemptContext

_LEAST_EXIT_TIME = 1.0
_MOST_NAMES = 5


class FunctionMonitor(ProcessMonitor):
    process: FunctionProcess

    def __init__(self, context: AttemptContext, process: FunctionProcess, output: OutputReader) -> None:
        super().__init__(context, process, process.tree, output)
        self.reply: Reply | None = None
        self._interrupted: Outcome | None = None
        if not process.is_loaded:  # attempt.init_timeout limits the import
            self.deadline = float("inf")
        if context.command:  # nobody reads its memory, and intake would be sampled for ever
            self.next_sample = float("inf")
        self._soft_deadline = clock() + ((process.is_loaded and self.terms.soft_timeout) or float("inf"))

    def await_reply(self, stop: threading.Event) -> Reply | None:
        """None if the process has exited, or must be stopped."""
        self._is_first_look = True
        self._interrupted = self._run(stop, self.process.connection.signals)
        self.reply = self.reply or self.process.connection.receive()  # it may have replied just before it exited
        self.deadline = float("inf")
        return None if self._interrupted else self.reply

    def end_process(self, stop: threading.Event) -> None:
        """It ends as a program does, with all that it has started."""
        self.process.connection.ask_to_exit()
        self._interrupted = self._end_all(self._interrupted or self._await_exit(stop), stop)
        # Stopped in the middle of a call, it may yet have returned.
        self.reply = self.reply or self.process.connection.receive()

    def report(self) -> Finished:
        reply = self.reply
        self.peak_memory = max(self.peak_memory, reply.memory, reply.peak_memory) if reply else self.peak_memory
        if reply is None:
            report = self._report(self._interrupted, self.process.wait())
            if report.outcome in (Outcome.SUCCEEDED, Outcome.EXIT):
                step = "the function returned" if self.process.is_loaded else "its import was done"
                report.outcome, report.detail = Outcome.EXIT, f"Its process exited before {step}. {report.detail}"
            return report
        self.cpu_before = reply.cpu_before  # what its threads did while it was idle belongs to no attempt
        self.process.cpu_seconds = max(self.process.cpu_seconds, reply.cpu_seconds)
        report = self._report(self._interrupted, reply.exit_code or 0)
        report.exit_code, report.task_end, invalid = reply.exit_code, reply.task_end, reply.invalid_result
        try:
            report.result = reply.result and compact(reply.result.encode(), self.context.secrets)
        except BadValue as error:
            invalid = str(error)
        if not self._interrupted and (reply.exception or invalid):
            report.outcome = Outcome.EXCEPTION
            report.exception = reply.exception or Raised(
                ["InvalidResult", "Exception", "BaseException"], f"The function's result cannot be stored: {invalid}"
            )
        return report

    def _is_working(self) -> bool:
        if self._is_first_look:  # it has only just been asked
            self._is_first_look = False
            return True
        self.reply = self.process.connection.receive()
        if self.reply is None and clock() >= self._soft_deadline:
            self._soft_deadline = float("inf")
            os.kill(self.process.pid, signal.SIGUSR1)
        return self.reply is None and self.process.poll() is None

    def _await_exit(self, stop: threading.Event) -> Outcome | None:
        """On its way out, Python waits for the threads that are not daemons."""
        if threads := self.reply and self.reply.daemon_threads:
            names = ", ".join(map(quote, threads[:_MOST_NAMES]))
            self.notes.append(f"It left threads running ({names}), which ended with its process.")
        grace = max(self.terms.exit_grace, _LEAST_EXIT_TIME)
        deadline = clock() + grace
        while self.process.poll() is None:
            if interruption := self._interruption(stop):
                return interruption
            if clock() >= deadline:
                waited = f"attempt.exit_grace ({format_duration(grace)})"
                self.notes.append(f"Its process was still busy after {waited}, and had to be stopped.")
                self._terminate()
            self._poll(TICK_WHILE_POLLING)
        return None
