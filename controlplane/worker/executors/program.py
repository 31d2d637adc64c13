"""One attempt, from its start to the end of its last process."""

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
        self, home: WorkerDirectory, options: Options, logs: LogQueue, guardian: Guardian, members: MemberRegistry
    ) -> None:
        self._home, self._options, self._logs = home, options, logs
        self._guardian, self._members = guardian, members
        self._census, self._inherited = index.ProcessIndex(), launch.inherited()
        self._socket = TaskSocket(home.socket)
        self._upkeep = DirectoryRepairer(home, self._socket)
        self._socket.on_tick = self._upkeep.repair

    def close(self) -> None:
        self._socket.close()

    def run(self, assignment: Assignment, stop: threading.Event, reporter: Reporter) -> Finished:
        self._upkeep.repair()
        presence = AttemptContext(AssignmentId(self._home.incarnation, assignment.number), assignment, reporter)
        result_file = self._home.result_file(assignment.number)
        env = launch.environment(
            assignment, self._inherited, self._home.bin, result_file, bool(self._options.offer.gpus)
        )
        env |= self._socket.admit(presence)
        if assignment.group:
            presence.member = self._members.register(assignment.group, lambda: reporter.ask(Join(presence.ticket)))
        self._census.expect(result_file)
        try:
            report = self._start(presence, env, stop)
        except launch.LaunchError as error:
            report = Finished(presence.ticket, Outcome.LAUNCH_ERROR, detail=str(error))
        finally:
            self._census.forget(result_file)
            self._socket.dismiss(presence)
            if presence.member:
                self._members.unregister(presence.member)
        self._complete(report, presence, result_file)
        return report

    def _complete(self, report: Finished, presence: AttemptContext, result_file: str) -> None:
        """Add the result, hide the secrets, and spare the job the blame for the worker's missing files."""
        secrets, ignored = SecretMasker(os.environ[name] for name in presence.assignment.pass_env), ""
        try:
            report.result = take_result(result_file, secrets)
        except BadValue as error:
            ignored = str(error)
        if report.outcome != Outcome.SUCCEEDED or not self._home.has_results():
            self._upkeep.repair()
        if report.outcome == Outcome.SUCCEEDED and not report.result and self._upkeep.results_lost_at >= presence.began:
            ignored = "the worker's folder for results was deleted while it ran, with any result in it."
        if report.outcome in (Outcome.EXIT, Outcome.LAUNCH_ERROR) and self._upkeep.damaged_at >= presence.began:
            report.outcome = Outcome.LOST
            report.detail += f" It failed after files of its worker had gone missing from {self._home.path}."
        report.detail = values.storable(secrets.mask_sentence(report.detail)).strip()
        if ignored:
            report.detail = f"{report.detail} {RESULT_IGNORED}{secrets.mask_sentence(ignored)}".strip()

    def _start(self, presence: AttemptContext, env: dict[str, str], stop: threading.Event) -> Finished:
        argv, own, marker = presence.assignment.argv, presence.assignment.cwd, env[descendants.MARKER]
        cwd = self._options.workdir / own if own else self._options.workdir
        with tags.starting(marker):
            # Even a freeze right after the question is safe: the guardian kills the gate before it can be opened.
            gate = launch.DeferredProgram(argv, env, cwd) if presence.assignment.terms.exclusive else None
            if not (gate or _may_start(presence, stop)):
                return never_started(presence.ticket)
            process = gate.process if gate else launch.Program(argv, env, cwd)
        tree = ProcessTree(process.pid, marker, bool(gate), self._census, self._guardian)
        try:
            if gate:
                with gate:
                    if not _may_start(presence, stop):
                        return never_started(presence.ticket)
                    gate.open()
            presence.announce()
            return ProgramMonitor(presence, process, tree, self._logs).see_through(stop)
        finally:
            process.close()
            tree.close()


def _may_start(presence: AttemptContext, stop: threading.Event) -> bool:
    """Asked at the last moment, since this worker may have been frozen on the way here."""
    return presence.reporter.is_leased(presence.began) and not stop.is_set()
