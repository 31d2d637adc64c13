"""Watches a started program until its last process has ended: reads its output and enforces its limits."""

import os
import select
import signal
import threading

from controlplane.core.outcomes import Outcome
from controlplane.core.parsing.units import format_duration, format_size
from controlplane.wire.log_limit import gap
from controlplane.wire.messages import STREAMS, Chunk, Finished, Stream
from controlplane.worker.clock import clock
from controlplane.worker.logs.log_queue import LogQueue
from controlplane.worker.logs.output import OutputBuffer
from controlplane.worker.processes import descendants, index, launch
from controlplane.worker.processes.tree import ProcessTree, format_processes
from controlplane.worker.task_api.context import AttemptContext

_TICK = 0.1
_TICK_WHILE_POLLING = 0.01
_FLUSH_EVERY = 0.25
_SAMPLE_EVERY = 1.0
_SAMPLE_EVERY_UNDER_A_LIMIT = 0.2
_MEMBER_EXIT_GRACE = 2.0
_READ_BYTES = 64 * 1024


class ProgramMonitor:
    def __init__(self, context: AttemptContext, process: launch.Program, tree: ProcessTree, logs: LogQueue) -> None:
        self.context, self.process, self.tree, self.logs = context, process, tree, logs
        self.ticket, self.reporter, self.began = context.ticket, context.reporter, context.began
        self.terms, self.memory_limit = context.assignment.terms, context.assignment.memory
        secrets = [os.fsencode(os.environ[name]) for name in context.assignment.pass_env]
        self.outputs: dict[Stream, OutputBuffer] = {
            name: OutputBuffer(self.terms.log_limit, secrets) for name in STREAMS
        }
        self.pipes = dict(zip(process.pipes, STREAMS, strict=True))
        self.next_flush = self.next_sample = self.began + _TICK
        self.peak_memory = 0
        self.deadline = self.began + (self.terms.timeout or float("inf"))
        self.notes: list[str] = []  # on what had to be stopped or killed

    def wait(self, stop: threading.Event) -> Finished:
        """Block until the program and all its descendants have ended, stopping them if need be."""
        try:
            interruption = self._run(stop)
            if not interruption and self.tree.has_leftovers(is_brief=clock() - self.began < _TICK):
                interruption = self._await_leftovers(stop)
            if interruption == Outcome.STOPPED:
                self._release_member()
            # With a grace period it could take other attempts' memory, or overlap the next attempt.
            if interruption in (Outcome.MEMORY, Outcome.LOST):
                self.tree.kill()
                self.process.wait()
            # What a program leaves in the background ends with it, or its slot would not really be free.
            elif interruption or self.tree.known:
                self._terminate()
        except BaseException:
            self.tree.kill()
            raise
        self._read_what_is_left()
        report = self._report(interruption)
        if member := self.context.member:
            if report.outcome == Outcome.SUCCEEDED:
                member.wait_for_hub(stop)
            report.progress = member.progress
        return report

    def _await_leftovers(self, stop: threading.Event) -> Outcome | None:
        """Children may still be finishing the program's work, as a filter on its output does."""
        until, interruption = clock() + self.terms.exit_grace, None
        while self.tree.is_running() and not (interruption := self._interruption(stop)) and clock() < until:
            self._poll(_TICK_WHILE_POLLING)
        while (
            not (left := format_processes(self.tree.known)) and self.tree.known
        ):  # they have exited, but may have left children
            self.tree.is_running()
        if left:
            grace = "" if interruption else f" for attempt.exit_grace ({format_duration(self.terms.exit_grace)})"
            self.notes.append(f"It exited and left {left} running{grace}, which had to be stopped.")
        if self._has_lost_contact():  # the guardian may have killed them already
            return Outcome.LOST
        return None if interruption == Outcome.TIMEOUT else interruption  # the program itself was in time

    def _release_member(self) -> None:
        """Fail a group member's blocked collective call, so that its program can exit before it is signalled."""
        if (member := self.context.member) and member.has_called:
            member.release("This attempt is being stopped.")
            deadline = clock() + min(_MEMBER_EXIT_GRACE, self.terms.kill_grace)
            while self.process.poll() is None and clock() < deadline:
                self._poll(_TICK_WHILE_POLLING)

    def _run(self, stop: threading.Event) -> Outcome | None:
        """Wait until the program exits or must be interrupted. Not for EOF: a grandchild may keep the pipes open."""
        ready_by = self.began + (self.terms.init_timeout or float("inf"))
        try:
            exit_signal = os.pidfd_open(self.process.pid)
        except (AttributeError, OSError):  # elsewhere than on Linux, poll
            exit_signal = None
        try:
            while self.process.poll() is None:
                interruption = self._interruption(stop)
                if interruption in (None, Outcome.TIMEOUT) and clock() >= ready_by and self.context.give_up_waiting():
                    return Outcome.INIT_TIMEOUT
                if interruption:
                    return interruption
                left = max(0, self.deadline - clock())
                self._poll(min(left, _TICK_WHILE_POLLING if exit_signal is None else _TICK), exit_signal)
        finally:
            if exit_signal is not None:
                os.close(exit_signal)
        return Outcome.LOST if self.process.returncode and self._has_lost_contact() else None  # killed by the guardian

    def _interruption(self, stop: threading.Event) -> Outcome | None:
        if self._has_lost_contact():
            return Outcome.LOST
        if stop.is_set():
            return Outcome.STOPPED
        if self.peak_memory > self.memory_limit > 0:
            return Outcome.MEMORY
        return Outcome.TIMEOUT if clock() >= self.deadline else None

    def _has_lost_contact(self) -> bool:
        return self.terms.exclusive and not self.reporter.is_leased(self.began)

    def _terminate(self) -> None:
        """SIGTERM, then SIGKILL after the grace."""
        signalled = self.tree.terminate()
        deadline = clock() + self.terms.kill_grace
        while signalled and clock() < deadline:
            self._poll(_TICK_WHILE_POLLING)
            signalled = descendants.alive(signalled) or self.tree.terminate()  # for those that they started meanwhile
        outlived = f"outlived SIGTERM by {format_duration(self.terms.kill_grace)}"
        if self.process.poll() is None:
            self.notes.append(f"It {outlived} and was killed.")
        if others := format_processes(
            process for process in descendants.alive(signalled) if process.pid != self.process.pid
        ):
            self.notes.append(f"Of its children, {others} {outlived} and had to be killed.")
        self.tree.kill()
        self.process.wait()

    def _poll(self, timeout: float, exit_signal: int | None = None) -> None:
        """Read output for up to `timeout`, then flush logs and sample memory if those are due."""
        with_room = [pipe for pipe, stream in self.pipes.items() if not self.logs.is_full(self.ticket, stream)]
        self._read(timeout, with_room, exit_signal)
        now = clock()
        if now >= self.next_flush:
            self.next_flush = now + _FLUSH_EVERY
            for stream in STREAMS:  # while a chunk is on its way, the next one may as well grow
                self._flush(stream, only_whole=not self.logs.is_idle(self.ticket, stream))
        if now >= self.next_sample:
            interval = _SAMPLE_EVERY_UNDER_A_LIMIT if self.memory_limit else _SAMPLE_EVERY
            self.next_sample = now + interval
            pids = self.tree.pids(not_before=now - interval / 2)
            self.peak_memory = max(self.peak_memory, index.memory(pids, self.memory_limit))

    def _read(self, timeout: float, pipes: list[int], exit_signal: int | None = None) -> bool:
        poller = select.poll()
        for descriptor in pipes if exit_signal is None else [*pipes, exit_signal]:
            poller.register(descriptor, select.POLLIN)
        ready = [(pipe, events) for pipe, events in poller.poll(timeout * 1000) if pipe != exit_signal]
        for pipe, events in ready:
            if events != select.POLLHUP and (data := os.read(pipe, _READ_BYTES)):
                self.outputs[self.pipes[pipe]].write(data)
                self._flush(self.pipes[pipe], only_whole=True)
                self.context.read(pipe, data)
            else:
                del self.pipes[pipe]
        return bool(ready)

    def _read_what_is_left(self) -> None:
        # Enough reads for the largest pipe, but a bound: a daemon that escaped may still be writing.
        for _ in range(32):
            if not self.pipes or not self._read(0, list(self.pipes)):
                break
        for stream, output in self.outputs.items():
            output.close()
            self._flush(stream)
        self.logs.close(self.ticket)

    def _flush(self, stream: Stream, only_whole: bool = False) -> None:
        output = self.outputs[stream]
        for offset, data in output.take(only_whole) if output.size else ():
            self.logs.add(Chunk(self.ticket, stream, offset, data), gap(self.terms.log_limit, output.size))

    def _report(self, interruption: Outcome | None) -> Finished:
        code = self.process.returncode
        natural = Outcome.SUCCEEDED if code == 0 else Outcome.EXIT if code > 0 else Outcome.SIGNAL
        details = []
        if interruption == Outcome.TIMEOUT:
            details.append(f"It ran past attempt.timeout ({format_duration(self.terms.timeout or 0)}).")
        elif interruption == Outcome.INIT_TIMEOUT:
            details.append(
                f"It was not ready within attempt.init_timeout ({format_duration(self.terms.init_timeout or 0)})."
            )
        elif interruption == Outcome.MEMORY:
            details.append(f"It grew to {format_size(self.peak_memory)}, past its {format_size(self.memory_limit)}.")
        elif interruption == Outcome.LOST:
            details.append("Its worker lost contact, so attempt.exclusive had it killed.")
        return Finished(
            self.ticket,
            interruption or natural,
            duration=clock() - self.began,
            ready_after=self.context.ready_after,
            exit_code=code if code >= 0 else None,
            signal=_signal_name(-code) if code < 0 else "",
            detail=" ".join(details + self.notes),
            peak_memory=self.peak_memory or None,
            stdout_size=self.outputs["stdout"].size,
            stderr_size=self.outputs["stderr"].size,
        )


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"SIG{number}"
