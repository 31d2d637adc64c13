"""A process that has imported a function, or is doing so: a new interpreter, or a fork of one."""

import os
import signal
import socket
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec

from controlplane.core.outcomes import Raised
from controlplane.wire.base import Count
from controlplane.wire.messages import STREAMS
from controlplane.wire.projects import TaskEnd
from controlplane.worker import runner
from controlplane.worker.clock import clock
from controlplane.worker.executors.host import Host
from controlplane.worker.processes import descendants, launch, tags
from controlplane.worker.sandbox.factory import ATTEMPTS, Sandbox
from controlplane.worker.sandbox.layout import View
from controlplane.worker.sandbox.program import SandboxedProgram, expect_sender, sender_of
from controlplane.worker.scratch import SpareFolders

_RUNNER = str(Path(runner.__file__).with_name("start.py").resolve())
_READ_BYTES = 256 * 1024
_PATIENCE = 10.0  # for a process that has nothing else to do
_POLL = 0.005

# Bounded, since a number that the scheduler refuses would hold up the reports that travel with it.
_CpuTime = Annotated[float, msgspec.Meta(ge=0, le=2**60)]


class ProcessKey(NamedTuple):
    """All that a process is started with. It serves only attempts with the same key."""

    app: str
    version: int
    runs: tuple[str, ...]  # the runner's arguments
    python: str | None
    cwd: Path
    folder_id: tuple[int, int]  # a deployment may give the same path to another folder
    env: tuple[tuple[tuple[str, str], ...], tuple[str, ...]]  # the variables that it is given, and those passed on
    gpus: tuple[str, ...]
    view: View | None  # of its sandbox


class Reply(msgspec.Struct):
    """What the runner says after its import, and after each request."""

    refusal: str = ""
    exception: Raised | None = None
    cannot_fork: str = ""
    result: str | None = None
    invalid_result: str = ""
    exit_code: int | None = None
    memory: Count = 0
    peak_memory: Count = 0  # if this request has raised the process's high-water mark
    cpu_before: _CpuTime = 0  # the process's CPU time before the request,
    cpu_seconds: _CpuTime = 0  # and after it
    is_spent: bool = False  # the call has left something behind
    daemon_threads: list[str] = []
    pid: int = 0
    task_end: TaskEnd | None = None


class Connection:
    """The worker's end of a runner's socket."""

    def __init__(self) -> None:
        self._socket, self.theirs = socket.socketpair()
        self._socket.settimeout(_PATIENCE)
        self._unread = bytearray()
        self.signals = [self._socket.fileno()]  # to poll for a reply; empty once none can come

    def send(self, request: dict[str, object], descriptors: list[int] | None = None) -> None:
        line = msgspec.json.encode(request) + b"\n"
        with suppress(OSError):  # it has died, which its caller finds out
            sent = socket.send_fds(self._socket, [line], descriptors) if descriptors else 0
            self._socket.sendall(line[sent:])

    def receive(self) -> Reply | None:
        """The reply, if all of it has arrived."""
        while self.signals and not self._unread.endswith(b"\n"):
            try:
                data = os.read(self.signals[0], _READ_BYTES)
            except BlockingIOError:
                return None
            except ConnectionError:
                data = b""
            self._unread += data
            if not data:
                self.signals.clear()
        line, self._unread = self._unread, bytearray()
        return msgspec.json.decode(line, type=Reply) if line.endswith(b"\n") else None

    def await_reply(self) -> Reply | None:
        deadline = clock() + _PATIENCE
        while not (reply := self.receive()) and self.signals and clock() < deadline:
            launch.is_readable(self.signals[0], deadline - clock())
        return reply

    def expect_sender(self) -> None:
        expect_sender(self._socket)

    def await_sender(self) -> int | None:
        return sender_of(self._socket)

    def ask_to_exit(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self.signals.clear()
        self._socket.close()
        self.theirs.close()


class FunctionProcess:
    """What both kinds have in common."""

    exit_signal: int | None
    sandbox: Sandbox | None = None  # a template shares its own with its forks

    def __init__(self, host: Host, marker: str, pid: int, pipes: list[int], connection: Connection) -> None:
        self.pid, self.pipes, self.connection = pid, pipes, connection
        self.tree = host.track(pid, marker)
        self.spares = SpareFolders(host.cleaner)
        self.is_loaded = False
        self.attempts = 0
        self.cpu_seconds, self.peak_memory = 0.0, 0  # it serves many attempts, so each reply gives its own peak
        self.memory = self.growth = self.shared_memory = 0  # after its last attempt, by that attempt, and at its fork
        self.idle_since = self.idle_until = 0.0
        self._host, self._marker = host, marker
        host.index.expect(marker)

    def poll(self) -> int | None:
        raise NotImplementedError

    def wait(self) -> int:
        while (code := self.poll()) is None:
            time.sleep(_POLL)
        return code

    def make_ready(self) -> bool:
        """For its next attempt. False if it has exited. Mostly nothing has happened, which one system call tells."""
        if self.exit_signal is not None and not launch.readable([self.exit_signal, *self.pipes], 0):
            return True
        self.discard_output()
        return self.poll() is None

    def discard_output(self) -> None:
        """What it printed while it was idle belongs to no attempt."""
        for pipe in self.pipes:
            if launch.is_readable(pipe, 0):
                os.read(pipe, 2**20)

    def close(self) -> None:
        """For one that has exited, with all its descendants."""
        self.connection.close()
        launch.close_all(*self.pipes, self.exit_signal)
        self.tree.close()
        self._host.index.forget(self._marker)
        self.spares.remove_all()


class Interpreter(FunctionProcess):
    """A new Python, which imports the function. It then serves attempts, or else is the template for forks."""

    def __init__(self, host: Host, key: ProcessKey, variables: dict[str, str], marker: str) -> None:
        env = ({} if key.python else launch.own_libraries()) | variables | {descendants.MARKER: marker}
        argv, connection = [key.python or sys.executable, "-u", _RUNNER, *key.runs], Connection()
        self._program: launch.Program | SandboxedProgram
        with connection.theirs, ExitStack() as unless_started:
            unless_started.callback(connection.close)
            if host.sandboxes and key.view:
                self.sandbox = host.sandboxes.open(key.view, marker, connection.theirs.fileno())
                self._program = program = self.sandbox.program
                unless_started.callback(launch.close_all, *program.pipes, program.exit_signal)
                unless_started.callback(self.sandbox.close)
                program.start(argv, env | {descendants.MARKER: f"{ATTEMPTS}/import.json"}, key.view.cwd)
            else:
                with tags.starting(marker):
                    self._program = launch.Program(argv, env, key.cwd, connection.theirs.fileno())
            unless_started.pop_all()
        self.exit_signal, self._lock = self._program.exit_signal, threading.Lock()
        super().__init__(host, marker, self._program.pid, self._program.pipes, connection)

    def poll(self) -> int | None:
        if (code := self._program.poll()) is not None:
            self.cpu_seconds = max(self.cpu_seconds, self._program.cpu_seconds)
        return code

    def close(self) -> None:
        super().close()
        if self.sandbox:
            self.sandbox.close()

    def kill_alone(self) -> None:
        """It is not reaped yet, so its id cannot pass to a stranger while its forks run on."""
        with suppress(ProcessLookupError):  # its whole sandbox has been killed
            os.kill(self.pid, signal.SIGKILL)

    def fork(self, marker: str) -> "Fork | None":
        """None if the template has died or hangs."""
        connection = Connection()
        with connection.theirs, ExitStack() as theirs, ExitStack() as unless_started:
            unless_started.callback(connection.close)
            pid, pipes, ends = None, [], [connection.theirs.fileno()]
            for _ in STREAMS:
                ours, other = os.pipe()
                unless_started.callback(os.close, ours)
                theirs.callback(os.close, other)
                pipes.append(ours)
                ends.append(other)
            if self.sandbox:
                connection.expect_sender()
            with self._lock:
                self.connection.send({"tag": tags.for_fork(marker)}, ends)
            connection.theirs.close()
            if self.sandbox and not (pid := connection.await_sender()):
                return None
            if not (reply := connection.await_reply()):
                return None
            unless_started.pop_all()
        return Fork(self._host, marker, (pid or reply.pid, reply.pid), pipes, connection, self)

    def reap(self, pid: int) -> tuple[int, float]:
        """The exit code and CPU time of a fork that has ended. They are lost if the template has died first."""
        with self._lock:
            self.connection.send({"reap": pid})
            if not (reply := self.connection.await_reply()):
                self.kill_alone()  # a late reply would be taken for another fork's
        return (
            (-signal.SIGKILL, 0) if reply is None or reply.exit_code is None else (reply.exit_code, reply.cpu_seconds)
        )


class Fork(FunctionProcess):
    def __init__(
        self,
        host: Host,
        marker: str,
        pids: tuple[int, int],
        pipes: list[int],
        connection: Connection,
        template: Interpreter,
    ) -> None:
        """`pids` are its id for the worker and for its template. They differ in a sandbox."""
        pid, self._pid_inside = pids
        super().__init__(host, marker, pid, pipes, connection)
        self.exit_signal, self.template, self.is_loaded = launch.open_exit_signal(pid), template, True
        self.shared_memory, self.sandbox = template.memory, template.sandbox
        self._exit_code: int | None = None

    def poll(self) -> int | None:
        if self._exit_code is None and launch.has_exited(self.pid, self.exit_signal):
            self._exit_code, used = self.template.reap(self._pid_inside)
            self.cpu_seconds = max(self.cpu_seconds, used)
        return self._exit_code
