"""The API that a running program uses to call its worker. It needs only the standard library."""

import base64
import json
import operator
import os
import socket
import time
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, reduce
from pathlib import Path
from typing import Any, NamedTuple

from mulligan import vectors
from mulligan.errors import BY_KIND, NotInTask, TaskError

SOCKET = "MULLIGAN_TASK_SOCKET"
TOKEN = "MULLIGAN_TASK_TOKEN"
SCRATCH = "MULLIGAN_SCRATCH"

_PROGRESS_INTERVAL = 0.1

Op = str | Callable[[Any, Any], Any]
Root = int | str | None


class Health(NamedTuple):
    gone: list[int]  # the ranks that have exited or failed
    driver_gone: bool
    broken: bool  # one has failed, so all are being stopped


class _Unfinished(NamedTuple):
    """The operation that timed out, with the Python objects that are needed to resume it."""

    values: object
    data: bytes
    op: Op
    dtype: str


class Task:
    """The task that this program runs as. Get it from `current_task()`."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._socket, self._token = environ[SOCKET], environ[TOKEN]
        self._result_file = Path(environ["MULLIGAN_RESULT_FILE"])
        self.job_id = int(environ["MULLIGAN_JOB_ID"])
        self.index = int(environ["MULLIGAN_TASK_INDEX"])
        self.attempt = int(environ["MULLIGAN_ATTEMPT"])
        self.size = int(environ["MULLIGAN_SIZE"])
        self.is_driver = self.index < 0
        self.rank = None if self.is_driver else self.index
        self.generation = int(environ.get("MULLIGAN_GENERATION", 1))
        self.scratch = Path(environ[SCRATCH]) if SCRATCH in environ else None  # a worker of 0.1.0 makes none
        self._unfinished: _Unfinished | None = None
        self._progress_shown: tuple[float | None, str] | None = None  # the whole percent, and the message
        self._progress_due = 0.0

    def ready(self) -> None:
        """Say that starting up is over. A failure from now on is a process failure."""
        self._call("ready")

    def progress(self, done: float, total: float | None = None, message: str = "") -> None:
        """Say how far the work is. It is cheap in a tight loop, since calls that would show nothing new are skipped."""
        done, total = _number("done", done), None if total is None else _number("total", total)
        shown = (100 * done // total if total else None, message)
        if shown == self._progress_shown and done != total and time.monotonic() < self._progress_due:
            return
        self._call("progress", done=done, total=total, message=str(message))
        self._progress_shown, self._progress_due = shown, time.monotonic() + _PROGRESS_INTERVAL

    def add(self, params: Mapping[str, Any] | None = None, key: str | None = None) -> bool:
        """For the driver of an open array: add a task, unless one has this key. Returns whether it was added."""
        return bool(self.add_many([params or {}], None if key is None else [key]))

    def add_many(self, items: Iterable[Mapping[str, Any]], keys: Iterable[str] | None = None) -> int:
        """Add up to 10,000 tasks, or none if one is refused. Returns how many were new, once they are stored."""
        return int(self._call("add", items=[dict(item) for item in items], keys=list(keys or ())))

    def set_result(self, result: object) -> None:
        self._result_file.write_text(json.dumps(result, allow_nan=False))

    def checkpoint(self, data: bytes) -> None:
        """Keep up to 16 MiB for later attempts; a group shares one. Returns once it is stored."""
        self._call("save", data=base64.b64encode(data).decode())

    def load_checkpoint(self) -> bytes | None:
        data = self._call("load")
        return None if data is None else base64.b64decode(data)

    def allreduce(self, values: Any, op: Op = "sum", dtype: str = "float64", timeout: float | None = None) -> Any:
        """Combine the members' values in rank order; every member gets the same bits.

        `op` is sum, min or max for a vector of `dtype`, or a function of two whole values that JSON can hold.
        """
        return self._collective("allreduce", timeout, values, op, dtype)

    def reduce(
        self,
        values: Any = None,
        op: Op = "sum",
        dtype: str = "float64",
        root: Root = None,
        timeout: float | None = None,
    ) -> Any:
        """As `allreduce`, but only the root gets the result: by default the driver if there is one, else rank 0."""
        return self._collective("reduce", timeout, values, op, dtype, root)

    def broadcast(self, value: Any = None, root: Root = 0, timeout: float | None = None) -> Any:
        """Every member gets the root's value, which is anything that JSON can hold. The root may be "driver"."""
        return self._collective("broadcast", timeout, value, root=root)

    def barrier(self, timeout: float | None = None) -> None:
        self._collective("barrier", timeout)

    def resume(self, timeout: float | None = None) -> Any:
        """Carry on with the operation that timed out."""
        return self._finish(self._unfinished, "resume", timeout=timeout)

    def health(self) -> Health:
        return Health(**self._call("health"))

    def _collective(
        self, kind: str, timeout: float | None, values: Any = None, op: Op = "", dtype: str = "json", root: Root = None
    ) -> Any:
        name, dtype = (_name_of(op), "json") if callable(op) else (str(op), dtype)
        earlier = self._unfinished
        # The input is taken at the first call, so its owner may have changed that list since.
        data = (
            earlier.data if earlier and earlier.values is values and earlier.dtype == dtype else _encode(values, dtype)
        )
        arguments = {"kind": kind, "op": name, "dtype": dtype, "root": root, "data": base64.b64encode(data).decode()}
        return self._finish(_Unfinished(values, data, op, dtype), "collective", timeout=timeout, **arguments)

    def _finish(self, operation: _Unfinished | None, call: str, **arguments: Any) -> Any:
        if not isinstance(timeout := arguments["timeout"], str | int | float | None):
            raise TaskError(f"timeout: Give seconds, or None to block, and not {timeout!r}.")
        if not isinstance(root := arguments.get("root"), str | int | None):
            raise TaskError(f'root: Give a rank or "driver", and not {root!r}.')
        self._unfinished = self._unfinished or operation
        try:
            answer = self._call(call, **arguments)
        except TaskError as error:
            if not error.in_flight:
                self._unfinished = None
            raise
        self._unfinished = None
        if answer["data"] is None:
            return None
        data = base64.b64decode(answer["data"])
        if answer["dtype"] != "json":
            return vectors.unpack(data, answer["dtype"])
        function = operation.op if operation and answer["kind"] != "broadcast" else None
        return reduce(function, json.loads(data)) if callable(function) else json.loads(data)

    def _call(self, call: str, **arguments: Any) -> Any:
        request = json.dumps({"token": self._token, "call": call, **arguments}).encode() + b"\n"
        # A connection for each call, so that threads and forked children cannot mix up their answers.
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as answers:
            try:
                connection.connect(self._socket)
                connection.sendall(request)
            except BrokenPipeError:
                pass  # it was refused before its end, and the answer says why
            except OSError as error:
                raise TaskError(f"Cannot reach the worker: {error}") from error
            line = answers.readline()
        if not line:
            raise TaskError("The worker did not answer.")
        answer = json.loads(line)
        if "error" in answer:
            refusal = BY_KIND.get(answer["error"], TaskError)(answer["message"])
            refusal.in_flight = answer.get("in_flight", False)
            raise refusal
        return answer["value"]


def _number(name: str, value: Any) -> float:
    """As Python's own int or float, since JSON cannot write numpy's."""
    if type(value) in (int, float):
        return value  # type: ignore[no-any-return]
    try:
        return operator.index(value) if hasattr(value, "__index__") else float(value.__float__())
    except (AttributeError, TypeError, ValueError):
        raise TaskError(f"{name}: Give a number, and not {value!r:.60}.") from None


def _name_of(function: object) -> str:
    """With its line, which tells lambdas apart."""
    name, code = getattr(function, "__name__", ""), getattr(function, "__code__", None)
    return f"function {name} of line {code.co_firstlineno}" if code and name == "<lambda>" else f"function {name}"


def _encode(values: Any, dtype: str) -> bytes:
    try:
        if dtype == "json":
            return json.dumps(values, separators=(",", ":")).encode()
        if isinstance(values, int | float):
            raise ValueError(f"Give a list of numbers, such as [{values}].")
        return vectors.pack([] if values is None else list(values), dtype)
    except (TypeError, ValueError) as error:
        raise TaskError(str(error)) from None


def current_task() -> Task:
    """The task of the attempt that is running now. A function's process serves many, so do not keep it."""
    token = os.environ.get(TOKEN)
    if not token or SOCKET not in os.environ:
        raise NotInTask(
            f"This works only in a program that Mulligan started: {TOKEN if SOCKET in os.environ else SOCKET} is not "
            "set. A function must call current_task() inside the function, and not at import."
        )
    return _task_with(token)


@lru_cache(maxsize=1)
def _task_with(token: str) -> Task:
    return Task(os.environ)
