"""The first process in a sandbox. It imports little, to start fast.

Bubblewrap's own would report a death by signal as an exit code, and end the sandbox before the program's children have
had their grace. It would also need the app's environment, whose LD_PRELOAD would then act outside the sandbox.
"""

import _signal  # type: ignore[import-not-found]
import marshal
import os
import resource
import struct
import sys

EXIT_REPORT = struct.Struct("iQQ")  # the exit code or minus the signal, the CPU time in microseconds, the peak in KiB


def main(control: int, start: int, stdin: int, tag_resource: int, tag: int) -> None:
    """Everything in the sandbox is killed when this returns, which it does once the worker closes `control`."""
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)  # the first process gets only the signals that it handles
    if not (program := os.fork()):
        os.close(control)
        os.setsid()
        if tag:
            resource.setrlimit(tag_resource, (tag, resource.RLIM_INFINITY))
        _become_program(start, stdin)
        os._exit(127)
    os.close(start)
    os.close(stdin)
    _signal.signal(_signal.SIGCHLD, lambda *_: _reap_orphans(program))
    # The program is reaped only on request, so that its id cannot pass to a stranger while the worker may signal it.
    if os.read(control, 1):
        _, status, usage = os.wait4(program, 0)
        _signal.signal(_signal.SIGCHLD, _signal.SIG_IGN)
        _reap_orphans(0)
        used = round((usage.ru_utime + usage.ru_stime) * 1e6)
        # A child starts with its parent's high-water mark, so only a higher one is its own.
        peak = usage.ru_maxrss if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss else 0
        os.write(control, EXIT_REPORT.pack(os.waitstatus_to_exitcode(status), used, peak))
        os.read(control, 1)


def _reap_orphans(program: int) -> None:
    try:
        while (ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)) and ended.si_pid != program:
            os.waitpid(ended.si_pid, 0)
    except ChildProcessError:
        return


def _become_program(start: int, stdin: int) -> None:
    os.set_inheritable(start, False)  # exec closes it, which tells the worker that all went well
    os.write(start, b"!")  # the kernel adds this process's id, as the worker knows it
    try:
        argv, env, cwd = marshal.load(os.fdopen(start, "rb", closefd=False))
    except EOFError:
        return
    os.dup2(stdin, 0)
    os.close(stdin)
    for signum in (_signal.SIGPIPE, _signal.SIGXFSZ):  # Python ignores them, and exec would keep that
        _signal.signal(signum, _signal.SIG_DFL)
    step = "folder"
    try:
        os.chdir(cwd)
        folders = [""] if "/" in argv[0] else [f"{folder or '.'}/" for folder in env["PATH"].split(":")]
        step = "exec" if any(os.access(folder + argv[0], os.F_OK) for folder in folders) else "search"
        os.execvpe(argv[0], argv, env)
    except OSError as error:
        os.write(start, f"{step} {error.errno}".encode())
    except ValueError:
        os.write(start, b"exec 22")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
    os._exit(0)
