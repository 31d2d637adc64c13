"""Watches an attempt's process until its last descendant has ended, and enforces the attempt's limits."""

import signal
import threading
from collections.abc import Iterable, Sequence
from typing import Protocol

from controlplane.core.outcomes import Outcome
from controlplane.core.parsing.units import format_duration, format_size
from controlplane.wire.messages import Finished
from controlplane.worker.clock import clock
from controlplane.worker.executors.output import OutputReader
from controlplane.worker.processes import descendants, index
from controlplane.worker.processes.cpu_time import CpuMeter
from controlplane.worker.processes.tree import ProcessTree, format_processes
from controlplane.worker.task_api.context import AttemptContext

_TICK = 0.1
TICK_WHILE_POLLING = 0.01
_FLUSH_EVERY = 0.25
_SAMPLE_EVERY = 1.0
_SAMPLE_EVERY_UNDER_A_LIMIT = 0.2
_MEMBER_EXIT_GRACE = 2.0


class Process(Protocol):
    pid: int
    pipes: list[int]
    exit_signal: int | None  # a descriptor that is readable once it has exited, where the system has one
    cpu_seconds: float  # since its start, as last heard
    peak_memory: int  # by the kernel's count, which has the peaks between two samples; 0 if it is not known

    def poll(self) -> int | None: ...
    def wait(self) -> int: ...


class ProcessMonitor:
    def __init__(self, context: AttemptContext, process: Process, tree: ProcessTree, output: OutputReader) -> None:
        self.context, self.process, self.tree, self.output = context, process, tree, output
        self.reporter, self.began = context.reporter, context.began
        self.terms, self.memory_limit = context.assignment.terms, context.assignment.memory
        now = clock()
        self.next_flush = self.next_sample = now + _TICK
        self.peak_memory = 0
        self.cpu, self.cpu_before = CpuMeter(process.pid, self.began), process.cpu_seconds
        self.deadline = now + (self.terms.timeout or float("inf"))
        self.notes: list[str] = []  # on what had to be stopped or killed
        output.attach(process.pipes)

    def wait(self, stop: threading.Event) -> Finished:
        """Block until the process and all its descendants have ended, stopping them if need be."""
        try:
            interruption = self._end_all(self._run(stop), stop)
        except BaseException:
            self.tree.kill()
            raise
        return self._report(interruption, self.process.wait())

    def _end_all(self, interruption: Outcome | None, stop: threading.Event) -> Outcome | None:
        if not interruption and self.tree.has_leftovers(is_brief=clock() - self.tree.created_at < _TICK):
            interruption = self._await_leftovers(stop)
        if interruption == Outcome.STOPPED:
            self._release_member()
        # With a grace period it could take other attempts' memory, or overlap the next attempt.
        if interruption in (Outcome.MEMORY, Outcome.LOST):
            self._kill()
        # What a program leaves in the background ends with it, or its slot would not really be free.
        elif interruption or self.tree.known:
            self._terminate()
        return interruption

    def _await_leftovers(self, stop: threading.Event) -> Outcome | None:
        """Children may still be finishing the program's work, as a filter on its output does."""
        until, interruption = clock() + self.terms.exit_grace, None
        while self.tree.is_running() and not (interruption := self._interruption(stop)) and clock() < until:
            self._sample_cpu(process.pid for process in self.tree.known)
            self._poll(TICK_WHILE_POLLING)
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
                self._poll(TICK_WHILE_POLLING)

    def _run(self, stop: threading.Event, signals: Sequence[int] = ()) -> Outcome | None:
        """Wait until the work is done or must be interrupted. Not for EOF: a grandchild may keep the pipes open."""
        ready_by, exit_signal = self.began + (self.terms.init_timeout or float("inf")), self.process.exit_signal
        while self._is_working():
            interruption = self._interruption(stop)
            if interruption in (None, Outcome.TIMEOUT) and clock() >= ready_by and self.context.give_up_waiting():
                return Outcome.INIT_TIMEOUT
            if interruption:
                return interruption
            left = max(0, self.deadline - clock())
            if exit_signal is None:
                self._poll(min(left, TICK_WHILE_POLLING), signals)
            else:
                self._poll(min(left, _TICK), [*signals, exit_signal])
        return Outcome.LOST if self._has_lost_contact() and self.process.poll() else None  # killed by the guardian

    def _is_working(self) -> bool:
        return self.process.poll() is None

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
        self._sample_cpu(self.tree.pids(not_before=clock()))
        signalled = self.tree.terminate()
        deadline = clock() + self.terms.kill_grace
        while signalled and clock() < deadline:
            self._poll(TICK_WHILE_POLLING)
            signalled = descendants.alive(signalled) or self.tree.terminate()  # for those that they started meanwhile
        outlived = f"outlived SIGTERM by {format_duration(self.terms.kill_grace)}"
        if self.process.poll() is None:
            self.notes.append(f"It {outlived} and was killed.")
        if others := format_processes(
            process for process in descendants.alive(signalled) if process.pid != self.process.pid
        ):
            self.notes.append(f"Of its children, {others} {outlived} and had to be killed.")
        self._kill()

    def _kill(self) -> None:
        self._sample_cpu(self.tree.pids(not_before=clock() - _SAMPLE_EVERY))
        self.tree.kill()
        self.process.wait()

    def _sample_cpu(self, pids: Iterable[int]) -> None:
        self.cpu.sample(pids, has_exited=self.process.poll() is not None)

    def _poll(self, timeout: float, signals: Sequence[int] = ()) -> None:
        """Read output for up to `timeout`, then send logs and progress and sample memory, if those are due."""
        self.output.read(timeout, signals)
        now = clock()
        if now >= self.next_flush:
            self.next_flush = now + _FLUSH_EVERY
            self.output.flush()
            self.context.report_work_done()
        if now >= self.next_sample:
            interval = _SAMPLE_EVERY_UNDER_A_LIMIT if self.memory_limit else _SAMPLE_EVERY
            self.next_sample = now + interval
            pids = self.tree.pids(not_before=now - interval / 2)
            self.peak_memory = max(self.peak_memory, index.memory(pids, self.memory_limit))
            self._sample_cpu(pids)

    def _report(self, interruption: Outcome | None, code: int) -> Finished:
        self.output.read_what_is_left()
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
            self.context.ticket,
            interruption or natural,
            duration=clock() - self.began,
            ready_after=self.context.ready_after,
            exit_code=code if code >= 0 else None,
            signal=_signal_name(-code) if code < 0 else "",
            detail=" ".join(details + self.notes),
            peak_memory=max(self.peak_memory, self.process.peak_memory) or None,
            cpu_seconds=round(max(0, self.cpu.total(self.process.cpu_seconds) - self.cpu_before), 6),
        )


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"SIG{number}"
