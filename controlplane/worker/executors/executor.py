"""What every attempt needs, whether it runs a program or a function: the task socket, its log and its result."""

import threading

from controlplane.core.outcomes import Outcome
from controlplane.core.parsing import values
from controlplane.core.parsing.errors import BadValue
from controlplane.wire.messages import RESULT_IGNORED, Assignment, AssignmentId, Finished, Join
from controlplane.worker.collectives.registry import MemberRegistry
from controlplane.worker.directory import WorkerDirectory
from controlplane.worker.executors.functions.attempt import FunctionAttempt
from controlplane.worker.executors.functions.pool import ProcessPool
from controlplane.worker.executors.host import Host
from controlplane.worker.executors.output import OutputReader
from controlplane.worker.executors.program import run_program
from controlplane.worker.executors.repair import DirectoryRepairer
from controlplane.worker.executors.result import take_result
from controlplane.worker.interfaces import LogSink, Reporter
from controlplane.worker.logs.log_queue import LogQueue
from controlplane.worker.options import Options
from controlplane.worker.processes import descendants, launch
from controlplane.worker.processes.guardian import Guardian
from controlplane.worker.task_api.context import AttemptContext
from controlplane.worker.task_api.server import TaskSocket


class ProcessExecutor:
    def __init__(
        self, directory: WorkerDirectory, options: Options, logs: LogQueue, guardian: Guardian, members: MemberRegistry
    ) -> None:
        self._directory, self._logs, self._members = directory, logs, members
        self._socket = TaskSocket(directory.socket)
        self._host = Host(directory, options, guardian)
        self.pool = ProcessPool(self._host)
        self._repairer = DirectoryRepairer(directory, self._socket)
        self._socket.on_tick = self._repairer.repair
        if self._host.sandboxes:  # a warm one still has the files that were deleted
            self._repairer.on_repair = self.pool.renew

    def close(self) -> None:
        self.pool.close()
        self._socket.close()
        self._host.spares.remove_all()
        self._host.cleaner.close()

    def running(self) -> list[AttemptContext]:
        return self._socket.running()

    def run(self, assignment: Assignment, stop: threading.Event, reporter: Reporter) -> Finished:
        ticket = AssignmentId(self._directory.incarnation, assignment.number)
        return self.run_context(AttemptContext(ticket, assignment, reporter), self._logs, stop)

    def run_context(self, context: AttemptContext, logs: LogSink, stop: threading.Event) -> Finished:
        self._repairer.repair()
        assignment, reporter = context.assignment, context.reporter
        result_file, output = self._directory.result_file(assignment.number), OutputReader(context, logs)
        env = self._socket.register(context) | {descendants.MARKER: result_file}
        if assignment.group:
            context.member = self._members.register(assignment.group, lambda: reporter.ask(Join(context.ticket)))
        self._host.index.expect(result_file)
        try:
            report = self._start(context, env, output, stop)
        except launch.LaunchError as error:
            report = Finished(context.ticket, Outcome.LAUNCH_ERROR, detail=str(error))
        finally:
            self._host.index.forget(result_file)
            self._socket.unregister(context)
            if context.member:
                self._members.unregister(context.member)
        self._complete(report, context, result_file)
        return report

    def _start(
        self, context: AttemptContext, env: dict[str, str], output: OutputReader, stop: threading.Event
    ) -> Finished:
        try:
            if context.assignment.function:
                report = FunctionAttempt(self.pool, context, output, stop).run(env)
            else:
                self.pool.make_room(context.assignment)
                report = run_program(self._host, context, env, output, stop)
        finally:
            output.close()
        report.stdout_size, report.stderr_size = output.buffers["stdout"].size, output.buffers["stderr"].size
        report.work_done = context.work_done
        if member := context.member:
            if report.outcome == Outcome.SUCCEEDED:
                member.wait_for_hub(stop)
            report.progress = member.progress
        return report

    def _complete(self, report: Finished, context: AttemptContext, result_file: str) -> None:
        """Add the result and mask secrets. A failure while the worker's own files were missing counts as lost."""
        secrets, ignored = context.secrets, ""
        try:
            written = take_result(result_file, secrets, bool(self._host.sandboxes))
            report.result = report.result or written
        except BadValue as error:
            ignored = "" if report.result else str(error)
            self._host.cleaner.remove(result_file)  # it may be anything, even a folder
        if report.outcome != Outcome.SUCCEEDED or not self._directory.has_results():
            self._repairer.repair()
        if (
            report.outcome == Outcome.SUCCEEDED
            and not report.result
            and self._repairer.results_lost_at >= context.began
        ):
            ignored = "the worker's folder for results was deleted while it ran, with any result in it."
        may_be_the_worker_s = report.outcome in (Outcome.EXIT, Outcome.EXCEPTION, Outcome.LAUNCH_ERROR)
        if may_be_the_worker_s and self._repairer.damaged_at >= context.began:
            report.outcome, report.exception = Outcome.LOST, None
            report.detail += f" It failed after files of its worker had gone missing from {self._directory.path}."
        report.exception = report.exception and secrets.mask_exception(report.exception)
        if report.task_end:
            report.task_end.error = secrets.mask_text(report.task_end.error)
        report.detail = values.storable(secrets.mask_text(report.detail)).strip()
        if ignored:
            report.detail = f"{report.detail} {RESULT_IGNORED}{secrets.mask_text(ignored)}".strip()
