"""Starting a program: no shell, no input, a clean environment and a session of its own."""

import errno
import marshal
import os
import pwd
import resource
import select
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

import psutil

from controlplane.core.parsing.errors import quote
from controlplane.wire.messages import STREAMS, Assignment
from controlplane.worker.processes import descendants

_INHERITED = ("PATH", "HOME", "LANG", "TZ", "TMPDIR")
_POLL = 0.005


class LaunchError(Exception):
    pass


def inherited() -> dict[str, str]:
    """The base environment of programs. LC_* are left out, since they would overrule an app's LANG."""
    defaults = {"PATH": os.defpath, "LANG": "C.UTF-8", "TMPDIR": "/tmp", "PYTHONUNBUFFERED": "1"}
    return defaults | _account() | {name: os.environ[name] for name in _INHERITED if name in os.environ}


def _account() -> dict[str, str]:
    try:
        entry = pwd.getpwuid(os.getuid())
        user, home, shell = entry.pw_name, entry.pw_dir, entry.pw_shell
    except KeyError:  # a container may run under any id
        user, home, shell = os.environ.get("USER") or os.environ.get("LOGNAME") or str(os.getuid()), "/", ""
    # Programs run commands with $SHELL, which a service account's would refuse.
    if Path(shell).name in ("", "nologin", "false"):
        shell = "/bin/sh"
    return {"USER": user, "LOGNAME": user, "HOME": home, "SHELL": shell}


def environment(assignment: Assignment, base: dict[str, str], bin_dir: Path, has_gpus: bool) -> dict[str, str]:
    env = base | assignment.env
    env |= {name: os.environ[name] for name in assignment.pass_env}
    if has_gpus:  # also when it gets none: it must not use the devices that were given to others
        env["CUDA_VISIBLE_DEVICES"] = ",".join(assignment.gpus)
    return env | {"PATH": f"{bin_dir}{os.pathsep}{env['PATH']}"}


class Program(subprocess.Popen[bytes]):
    """A started program. Its `pipes` are bare descriptors, since file objects are slow for short programs."""

    def __init__(
        self,
        argv: list[str],
        env: dict[str, str],
        cwd: Path,
        stdin: int = subprocess.DEVNULL,
        pass_fds: Sequence[int] = (),
    ) -> None:
        self.pipes: list[int] = []
        self.cpu_seconds, self.peak_memory = 0.0, 0  # known once it has been reaped
        theirs: list[int] = []
        try:
            for _ in STREAMS:
                ours, other = os.pipe()
                self.pipes.append(ours)
                theirs.append(other)
            # start_new_session keeps the fast vfork path; preexec_fn would lose it and can deadlock.
            super().__init__(
                argv,
                env=env,
                cwd=str(cwd),
                stdin=stdin,
                stdout=theirs[0],
                stderr=theirs[1],
                start_new_session=True,
                pass_fds=pass_fds,
            )
        except (OSError, ValueError) as error:
            theirs += self.pipes
            raise launch_error(error, argv[0], env, cwd) from error
        finally:
            close_all(*theirs)
        self.exit_signal = open_exit_signal(self.pid)

    def poll(self) -> int | None:
        return self._reap(os.WNOHANG)

    def wait(self, timeout: float | None = None) -> int:
        assert timeout is None
        return self._reap(0) or 0

    def close(self) -> None:
        close_all(*self.pipes, self.exit_signal)
        self.wait()

    def _reap(self, flags: int) -> int | None:
        """Popen's own way discards the resource usage."""
        if self.returncode is None:
            try:
                pid, status, usage = os.wait4(self.pid, flags)
            except ChildProcessError:  # the worker was started with SIGCHLD ignored
                return super().poll()
            if pid:
                self.returncode, self.cpu_seconds = os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime
                # A child starts with its parent's high-water mark, so only a higher one is its own.
                if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
                    self.peak_memory = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return self.returncode


def open_exit_signal(pid: int) -> int | None:
    """A descriptor that is readable once the process has exited. Only Linux has them."""
    try:
        return os.pidfd_open(pid)
    except (AttributeError, OSError):
        return None


def has_exited(pid: int, exit_signal: int | None, patience: float = 0) -> bool:
    """It does not reap the process, so it need not be a child."""
    if exit_signal is not None:
        return is_readable(exit_signal, patience)
    deadline = time.monotonic() + patience
    with suppress(psutil.NoSuchProcess):
        while descendants.alive([psutil.Process(pid)]):
            if time.monotonic() >= deadline:
                return False
            time.sleep(_POLL)
    return True


def is_readable(descriptor: int, timeout: float) -> bool:
    return bool(readable([descriptor], timeout))


def readable(descriptors: Iterable[int], timeout: float) -> list[tuple[int, int]]:
    """Those that are, each with its events."""
    poller = select.poll()
    for descriptor in descriptors:
        poller.register(descriptor, select.POLLIN)
    return poller.poll(max(0, timeout) * 1000)


def close_all(*descriptors: int | None) -> None:
    for descriptor in descriptors:
        if descriptor is not None:
            os.close(descriptor)


def own_libraries() -> dict[str, str]:
    """The variables that the worker's own Python may need in order to start."""
    return {name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ}


class DeferredProgram:
    """A placeholder process that execs the program on `start`, or exits if its `with` block ends first."""

    def __init__(self, argv: list[str], env: dict[str, str], cwd: Path) -> None:
        self._argv, self._env, self._cwd = argv, env, cwd
        self._socket, theirs = socket.socketpair()
        with theirs, ExitStack() as unless_started:
            unless_started.enter_context(self._socket)
            command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("deferred_exec.py"))]
            self.process = Program(
                command, own_libraries() | {descendants.MARKER: env[descendants.MARKER]}, cwd, theirs.fileno()
            )
            unless_started.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._socket.close()

    def start(self) -> None:
        try:
            with suppress(ConnectionError):  # it has been killed
                self._socket.sendall(marshal.dumps((self._argv, self._env)))
                if code := self._socket.recv(16):
                    raise OSError(int(code), os.strerror(int(code)))
        except OSError as error:
            raise launch_error(error, self._argv[0], self._env, self._cwd) from error


def launch_error(error: OSError | ValueError, program: str, env: dict[str, str], cwd: Path) -> LaunchError:
    if isinstance(error, OSError):
        return LaunchError(_explain(error, program, env, cwd))
    return LaunchError(f"Cannot start {quote(program)}: {error}.")


def _explain(error: OSError, program: str, env: dict[str, str], cwd: Path) -> str:
    if str(error.filename) == str(cwd):
        return f"Cannot enter the folder {cwd}: {error.strerror}."
    if error.errno == errno.ENOEXEC:
        return f'{program} is not a program. A script needs a first line such as "#!/bin/sh", with nothing before it.'
    if error.errno == errno.EACCES:
        return f"{program} may not be executed. If it is a script, run chmod +x on it."
    if error.errno != errno.ENOENT:
        return f"Cannot start {program}: {error.strerror}."
    path = shutil.which(cwd / program if "/" in program else program, path=env["PATH"])
    if path is None:
        if "/" in program:
            return f"There is no program {program}" + ("." if program.startswith("/") else f" in {cwd}.")
        hint = f" Write ./{program} for the one in {cwd}." if os.access(cwd / program, os.X_OK) else ""
        return f"There is no program {quote(program)} on the worker's PATH.{hint}"
    with Path(path).open("rb") as script:
        first_line = script.readline(200).rstrip(b"\n").decode(errors="replace")
    if first_line.endswith("\r"):
        return f"{program} has Windows line endings, so its first line names no interpreter. Save it with LF."
    return f"The interpreter that {program} asks for is missing" + (
        f": {first_line}" if first_line.startswith("#!") else "."
    )
