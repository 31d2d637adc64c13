"""A program in a sandbox of its own. To the worker it is like any other process, with its own id, session and tag."""

import errno
import marshal
import os
import shutil
import signal
import socket
import struct
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from controlplane.worker.processes import launch, tags
from controlplane.worker.processes.tree import ProcessTree
from controlplane.worker.sandbox.init import EXIT_REPORT

_SETUP_TIME = 60.0
_PATIENCE = 10.0
_EXIT_TIME = 1.0
_CREDENTIALS = struct.Struct("iII")
_HOW_TO_SHOW = "Name its folder in the app's mounts, or in the worker's --mount."


class SandboxedProgram:
    """It waits for `start`. Bubblewrap and the sandbox's first process are no part of the attempt's processes."""

    def __init__(
        self,
        command: Sequence[str],
        markers: tuple[str, str],
        stdin: int | None,
        track: Callable[[int, str], ProcessTree],
    ) -> None:
        """`command` starts `init.py` in a sandbox. The markers are the sandbox's and the program's."""
        self.cpu_seconds, self.peak_memory = 0.0, 0
        self._exit_code: int | None = None
        with ExitStack() as cleanup:
            with ExitStack() as theirs:
                (self._control, control), (self._start, start) = socket.socketpair(), socket.socketpair()
                for ours, other in ((self._control, control), (self._start, start)):
                    cleanup.enter_context(ours)
                    theirs.enter_context(other)
                expect_sender(self._start)
                stdin = theirs.enter_context(Path(os.devnull).open("r+b")).fileno() if stdin is None else stdin
                passed, tag = (control.fileno(), start.fileno(), stdin), tags.for_fork(markers[1]) or {}
                argv = [*command, *map(str, (*passed, tag.get("resource", 0), tag.get("value", 0)))]
                with tags.starting(markers[0]):
                    self._wrapper = launch.Program(argv, launch.own_libraries(), Path("/"), pass_fds=passed)
            self._tree, self.pipes = track(self._wrapper.pid, markers[0]), self._wrapper.pipes
            cleanup.callback(launch.close_all, *self.pipes)
            cleanup.callback(self.end_sandbox)
            self.pid = self._await_setup()
            cleanup.pop_all()
        self.exit_signal = launch.open_exit_signal(self.pid)
        self._control.settimeout(_PATIENCE)

    def start(self, argv: list[str], env: dict[str, str], cwd: Path) -> None:
        failure = b""
        with self._start, suppress(ConnectionError):  # it has been killed
            self._start.sendall(marshal.dumps((argv, env, str(cwd))))
            failure = self._start.recv(32)
        if failure:
            step, code = failure.decode().split()
            raise _launch_error(step, int(code), argv[0], env, cwd)

    def poll(self) -> int | None:
        if self._exit_code is None and launch.has_exited(self.pid, self.exit_signal):
            try:
                self._control.send(b"?")
                self._exit_code, used, peak = EXIT_REPORT.unpack(self._control.recv(EXIT_REPORT.size))
                self.cpu_seconds, self.peak_memory = used / 1e6, peak * 1024
            except (OSError, struct.error):  # the sandbox has been killed
                self._exit_code = -signal.SIGKILL
        return self._exit_code

    def wait(self) -> int:
        while (code := self.poll()) is None:
            launch.has_exited(self.pid, self.exit_signal, _EXIT_TIME)
        return code

    def end_sandbox(self) -> None:
        """Whatever still runs in it is killed."""
        self._start.close()
        self._control.close()
        wrapper = self._wrapper
        if not launch.has_exited(wrapper.pid, wrapper.exit_signal, _EXIT_TIME) or wrapper.poll():
            self._tree.kill()
        wrapper.wait()
        launch.close_all(wrapper.exit_signal)
        self._tree.close()

    def _await_setup(self) -> int:
        if not launch.is_readable(self._start.fileno(), _SETUP_TIME):
            raise launch.LaunchError(f"The sandbox was not set up within {_SETUP_TIME:g} s. Is a file server down?")
        if pid := sender_of(self._start):
            self._start.recv(1)
            return pid
        launch.has_exited(self._wrapper.pid, self._wrapper.exit_signal, _EXIT_TIME)
        said = os.read(self.pipes[1], 1000) if launch.is_readable(self.pipes[1], 0) else b""
        why = said.decode(errors="replace").strip().rstrip(".") or "bwrap ended without a word"
        raise launch.LaunchError(f"The sandbox cannot be set up: {why}.")


def expect_sender(connection: socket.socket) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)


def sender_of(connection: socket.socket) -> int | None:
    """The id of the process that wrote the unread data. A sandboxed one knows only its id inside, and may lie."""
    with suppress(OSError):
        data, details, _, _ = connection.recvmsg(1, socket.CMSG_SPACE(_CREDENTIALS.size), socket.MSG_PEEK)
        if data and details and details[0][1] == socket.SCM_CREDENTIALS:
            return _CREDENTIALS.unpack(details[0][2])[0] or None
    return None


def _launch_error(step: str, code: int, program: str, env: dict[str, str], cwd: Path) -> launch.LaunchError:
    if code == errno.ENOENT and step == "folder":
        return launch.LaunchError(
            f"The folder {cwd} is hidden from the sandbox, or leads out by a link. {_HOW_TO_SHOW}"
        )
    if step == "search" and (found := shutil.which(cwd / program if "/" in program else program, path=env["PATH"])):
        real = os.path.realpath(found)
        where = found if real == str(found) else f"{found}, which leads to {real},"
        return launch.LaunchError(f"{where} is not shown in the sandbox. {_HOW_TO_SHOW}")
    error = launch.launch_error(OSError(code, os.strerror(code), cwd if step == "folder" else None), program, env, cwd)
    if code == errno.ENOENT and step == "exec":
        return launch.LaunchError(f"{error} (If the worker has it, it is not shown in the sandbox. {_HOW_TO_SHOW})")
    return error
