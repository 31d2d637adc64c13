"""The executor for apps with a `command`."""

import os
import threading

from controlplane.core.outcomes import Outcome
from controlplane.core.parsing import values
from controlplane.core.parsing.errors import BadValue
from controlplane.wire.messages import RESULT_IGNORED, Assignment, AssignmentId, Finished, Join
from controlplane.worker.collectives.registry import MemberRegistry
from controlplane.worker.directory import WorkerDirectory
from controlplane.worker.executors.monitor import ProgramMonitor
from controlplane.worker.executors.repair import DirectoryRepairer
from controlplane.worker.executors.result import take_result
from controlplane.worker.interfaces import Reporter, never_started
from controlplane.worker.logs.log_queue import LogQueue
from controlplane.worker.logs.masking import SecretMasker
from controlplane.worker.options import Options
from controlplane.worker.processes import descendants, index, launch, tags
from controlplane.worker.processes.guardian import Guardian
from controlplane.worker.processes.tree import ProcessTree
from controlplane.worker.task_api.context import AttemptContext
from controlplane.worker.task_api.server import TaskSocket


class ProgramExecutor:
    """Starts a new process for each attempt."""

    def __init__(
        self, directory: WorkerDirectory, options: Options, logs: LogQueue, guardian: Guardian, members: MemberRegistry
    ) -> None:
        self._directory, self._options, self._logs = directory, options, logs
        self._guardian, self._members = guardian, members
        self._index, self._inherited = index.ProcessIndex(), launch.inherited()
        self._socket = TaskSocket(directory.socket)
        self._repairer = DirectoryRepairer(directory, self._socket)
        self._socket.on_tick = self._repairer.repair

    def close(self) -> None:
        self._socket.close()

    def run(self, assignment: Assignment, stop: threading.Event, reporter: Reporter) -> Finished:
        self._repairer.repair()
        context = AttemptContext(AssignmentId(self._directory.incarnation, assignment.number), assignment, reporter)
        result_file = self._directory.result_file(assignment.number)
        env = launch.environment(
            assignment, self._inherited, self._directory.bin, result_file, bool(self._options.offer.gpus)
        )
        env |= self._socket.register(context)
        if assignment.group:
            context.member = self._members.register(assignment.group, lambda: reporter.ask(Join(context.ticket)))
        self._index.expect(result_file)
        try:
            report = self._start(context, env, stop)
        except launch.LaunchError as error:
            report = Finished(context.ticket, Outcome.LAUNCH_ERROR, detail=str(error))
        finally:
            self._index.forget(result_file)
            self._socket.unregister(context)
            if context.member:
                self._members.unregister(context.member)
        self._complete(report, context, result_file)
        return report

    def _complete(self, report: Finished, context: AttemptContext, result_file: str) -> None:
        """Add the result and mask secrets. A failure while the worker's own files were missing counts as lost."""
        secrets, ignored = SecretMasker(os.environ[name] for name in context.assignment.pass_env), ""
        try:
            report.result = take_result(result_file, secrets)
        except BadValue as error:
            ignored = str(error)
        if report.outcome != Outcome.SUCCEEDED or not self._directory.has_results():
            self._repairer.repair()
        if (
            report.outcome == Outcome.SUCCEEDED
            and not report.result
            and self._repairer.results_lost_at >= context.began
        ):
            ignored = "the worker's folder for results was deleted while it ran, with any result in it."
        if report.outcome in (Outcome.EXIT, Outcome.LAUNCH_ERROR) and self._repairer.damaged_at >= context.began:
            report.outcome = Outcome.LOST
            report.detail += f" It failed after files of its worker had gone missing from {self._directory.path}."
        report.detail = values.storable(secrets.mask_text(report.detail)).strip()
        if ignored:
            report.detail = f"{report.detail} {RESULT_IGNORED}{secrets.mask_text(ignored)}".strip()

    def _start(self, context: AttemptContext, env: dict[str, str], stop: threading.Event) -> Finished:
        argv, own, marker = context.assignment.argv, context.assignment.cwd, env[descendants.MARKER]
        cwd = self._options.workdir / own if own else self._options.workdir
        with tags.starting(marker):
            # If the worker freezes after the lease check, the guardian kills the deferred program before it starts.
            deferred = launch.DeferredProgram(argv, env, cwd) if context.assignment.terms.exclusive else None
            if not (deferred or _may_start(context, stop)):
                return never_started(context.ticket)
            process = deferred.process if deferred else launch.Program(argv, env, cwd)
        tree = ProcessTree(process.pid, marker, bool(deferred), self._index, self._guardian)
        try:
            if deferred:
                with deferred:
                    if not _may_start(context, stop):
                        return never_started(context.ticket)
                    deferred.start()
            context.report_started()
            return ProgramMonitor(context, process, tree, self._logs).wait(stop)
        finally:
            process.close()
            tree.close()


def _may_start(context: AttemptContext, stop: threading.Event) -> bool:
    """Checked just before the start, since the worker may have been frozen after it took the assignment."""
    return context.reporter.is_leased(context.began) and not stop.is_set()
