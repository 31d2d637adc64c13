"""Runs an attempt of an app with a `command`, in a new process."""

import threading

from controlplane.wire.messages import Finished
from controlplane.worker.executors.host import Host
from controlplane.worker.executors.monitor import ProcessMonitor
from controlplane.worker.executors.output import OutputReader
from controlplane.worker.interfaces import never_started
from controlplane.worker.processes import descendants, launch, tags
from controlplane.worker.scratch import SpareFolders
from controlplane.worker.task_api.context import AttemptContext


def run_program(
    host: Host, context: AttemptContext, own_env: dict[str, str], output: OutputReader, stop: threading.Event
) -> Finished:
    if host.sandboxes:
        return _run_sandboxed(host, context, own_env, output, stop)
    with host.attempt_files(context, own_env, None, host.spares) as variables:
        return _run(host, context, variables, output, stop)


def _run_sandboxed(
    host: Host, context: AttemptContext, own_env: dict[str, str], output: OutputReader, stop: threading.Event
) -> Finished:
    assert host.sandboxes
    assignment, marker = context.assignment, own_env[descendants.MARKER]
    sandbox = host.sandboxes.open(view := host.view(assignment), marker)
    process = sandbox.program  # until it is started, it stands in as a deferred program does
    tree = host.track(process.pid, marker, assignment.terms.exclusive)
    try:
        with host.attempt_files(context, own_env, sandbox, SpareFolders(host.cleaner)) as variables:
            if not context.may_start(stop):
                return never_started(context.ticket)
            process.start(assignment.argv, host.environment(assignment) | variables, view.cwd)
            context.report_started()
            return ProcessMonitor(context, process, tree, output).wait(stop)
    finally:
        tree.close()
        sandbox.close()
        launch.close_all(*process.pipes, process.exit_signal)


def _run(
    host: Host, context: AttemptContext, own_env: dict[str, str], output: OutputReader, stop: threading.Event
) -> Finished:
    assignment, marker = context.assignment, own_env[descendants.MARKER]
    argv, env, cwd = assignment.argv, host.environment(assignment) | own_env, host.folder(assignment)
    with tags.starting(marker):
        # If the worker freezes after the lease check, the guardian kills the deferred program before it starts.
        deferred = launch.DeferredProgram(argv, env, cwd) if assignment.terms.exclusive else None
        if not (deferred or context.may_start(stop)):
            return never_started(context.ticket)
        process = deferred.process if deferred else launch.Program(argv, env, cwd)
    tree = host.track(process.pid, marker, bool(deferred))
    try:
        if deferred:
            with deferred:
                if not context.may_start(stop):
                    return never_started(context.ticket)
                deferred.start()
        context.report_started()
        return ProcessMonitor(context, process, tree, output).wait(stop)
    finally:
        process.close()
        tree.close()
