"""Describes an exception for the worker, and tells the app's own code from that of libraries."""

import sys
import traceback
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any

_LONGEST_TEXT = 256 * 1024  # the worker cuts it further, once it has masked secrets
_CALLERS = ("importlib", "asyncio", "celery")  # their frames begin a traceback, and say nothing


class OwnCode:
    """The function's package, and whatever else is neither in the standard library nor installed."""

    def __init__(self, target: str) -> None:
        self._package = target.replace(":", ".").partition(".")[0]

    def __contains__(self, frame: FrameType) -> bool:
        return self._holds(_module_of(frame), frame.f_code.co_filename)

    def defines(self, callback: Any) -> bool:
        function = getattr(callback, "func", callback)  # of a partial
        code = getattr(function, "__code__", None)
        return code is not None and self._holds(str(function.__module__), code.co_filename)

    def _holds(self, module: str, file: str) -> bool:
        package = module.partition(".")[0]
        is_library = package in sys.stdlib_module_names or package == __package__ or "-packages/" in file
        return package == self._package or not (is_library or file.startswith("<"))


def describe(error: BaseException, own: OwnCode, is_logged: bool = False) -> dict[str, Any]:
    """The fields of `Raised`. Unless it is in the log already, the traceback is printed, as by a program."""
    start = error.__traceback__
    while start and _module_of(start.tb_frame).partition(".")[0] in (__package__, *_CALLERS):
        start = start.tb_next
    text = "".join(traceback.format_exception(type(error), error, start))
    with suppress(OSError, ValueError):  # the function may have closed it
        print("" if is_logged else text, end="", file=sys.__stderr__)
    frames = list(traceback.walk_tb(start))
    candidates = [(frame, line) for frame, line in frames if frame in own] or frames
    action = getattr(type(error), "mulligan_action", "")
    return {
        "classes": [name_of(base) for base in type(error).__mro__ if issubclass(base, BaseException)],
        "message": _message(error)[:_LONGEST_TEXT],
        "traceback": text[-_LONGEST_TEXT:],
        "place": _place(*candidates[-1]) if candidates else "",
        "action": action,
        "after": getattr(error, "after", None) if action else None,
    }


def name_of(kind: type) -> str:
    return kind.__qualname__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__qualname__}"


def _message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "(its message cannot be printed)"


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _place(frame: FrameType, line: int) -> str:
    """From its package on, so that it is the same on every machine and in every release's folder."""
    file = Path(frame.f_code.co_filename)
    depth = 1 + _module_of(frame).count(".") + (file.name == "__init__.py")
    return f"{Path(*file.parts[-depth:])}:{line} in {frame.f_code.co_name}"
