"""The script behind `DeferredProgram`: reads a command from stdin and execs it. It imports little, to start fast."""

import _signal  # type: ignore[import-not-found]
import marshal
import os


def become_program() -> None:
    connection = os.fdopen(os.dup(0), "rb")  # exec closes the copy, which tells the worker that all went well
    try:
        argv, env = marshal.load(connection)
    except EOFError:
        return
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for signum in (_signal.SIGPIPE, _signal.SIGXFSZ):  # Python ignores them, and exec would keep that
        _signal.signal(signum, _signal.SIG_DFL)
    try:
        os.execvpe(argv[0], argv, env)
    except OSError as error:
        os.write(connection.fileno(), str(error.errno).encode())


if __name__ == "__main__":
    become_program()
