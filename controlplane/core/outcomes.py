"""The ways in which an attempt can end."""

from enum import StrEnum
from typing import Literal

from msgspec import Struct


class Outcome(StrEnum):
    SUCCEEDED = "succeeded"
    EXIT = "exit"
    EXCEPTION = "exception"
    SIGNAL = "signal"
    TIMEOUT = "timeout"
    MEMORY = "memory"
    LAUNCH_ERROR = "launch_error"
    INIT_TIMEOUT = "init_timeout"
    LOST = "lost"
    CANCELLED = "cancelled"
    STOPPED = "stopped"


FAILURES = frozenset(Outcome) - {Outcome.SUCCEEDED, Outcome.LOST, Outcome.CANCELLED, Outcome.STOPPED}
CELERY_RETRY = "celery.exceptions.Retry"
CHORD_UNLOCK = "celery.chord_unlock"  # Celery's own task that waits for a chord's header, by retrying
_LONGEST_MESSAGE = 200


class Raised(Struct, frozen=True, omit_defaults=True):
    """The exception with which a function's attempt ended."""

    classes: list[str]  # its class and then the base classes, each with its module unless it is built in
    message: str = ""
    traceback: str = ""
    place: str = ""  # the innermost line of the app's own code, as "imaging/jobs.py:42 in resize"
    # What the code asks for: with `mulligan.Retry` or `mulligan.Fail`, or with Celery's `self.retry()`.
    action: Literal["", "retry", "fail", "celery_retry"] = ""
    after: float | None = None  # the seconds that it asks to wait
    queue: str = ""  # where it asks to be retried, if elsewhere

    @property
    def is_deliberate(self) -> bool:
        """The code raised it only to say what should follow. A Celery retry with an exception is more than that."""
        return self.classes[:1] == [CELERY_RETRY] if self.action == "celery_retry" else bool(self.action)


def class_name(path: str) -> str:
    return path.rpartition(".")[2]


def first_line(message: str) -> str:
    """As much of an exception's message as suits a sentence or a row of a list."""
    whole = message.strip()
    line = next(iter(whole.splitlines()), "")[:_LONGEST_MESSAGE].rstrip()
    return line if line == whole else f"{line}…"


def format_outcome(
    outcome: str, exit_code: int | None = None, signal: str = "", exception: str = "", message: str = ""
) -> str:
    """`exception` is a class. The phrase has no full stop, so that a sentence can end with it."""
    said = first_line(message).rstrip(".")
    phrases: dict[str, str] = {
        Outcome.EXIT: f"exit {exit_code}",
        Outcome.EXCEPTION: f"raised {class_name(exception) or 'an exception'}" + (f": {said}" if said else ""),
        Outcome.SIGNAL: f"killed by {signal}",
        Outcome.TIMEOUT: "timed out",
        Outcome.MEMORY: "out of memory",
        Outcome.LAUNCH_ERROR: "could not start",
        Outcome.INIT_TIMEOUT: "not ready in time",
        Outcome.LOST: "lost with its worker",
    }
    return phrases.get(outcome, str(outcome))


def tell(title: str, ending: str, detail: str) -> str:
    stop = "" if ending.endswith(("…", "?", "!")) else "."
    return f"{title}: {ending}{stop} {detail}".strip()
