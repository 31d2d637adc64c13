"""Runs an attempt of an app with a `command`, in a new process."""

import threading

from controlplane.wire.messages import Finished
from controlplane.worker.executors.host import Host
from controlplane.worker.executors.monitor import ProcessMonitor
from controlplane.worker.executors.output import OutputReader
from controlplane.worker.interfaces import never_started
from controlplane.worker.processes import descendants, launch, tags
from controlplane.worker.task_api.context import AttemptContext


def run_program(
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
