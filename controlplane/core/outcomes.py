"""The ways in which an attempt can end."""

from enum import StrEnum


class Outcome(StrEnum):
    SUCCEEDED = "succeeded"
    EXIT = "exit"
    SIGNAL = "signal"
    TIMEOUT = "timeout"
    MEMORY = "memory"
    LAUNCH_ERROR = "launch_error"
    INIT_TIMEOUT = "init_timeout"
    LOST = "lost"
    CANCELLED = "cancelled"
    STOPPED = "stopped"


FAILURES = frozenset(Outcome) - {Outcome.SUCCEEDED, Outcome.LOST, Outcome.CANCELLED, Outcome.STOPPED}


def format_outcome(outcome: str, exit_code: int | None = None, signal: str = "") -> str:
    phrases: dict[str, str] = {
        Outcome.EXIT: f"exit {exit_code}",
        Outcome.SIGNAL: f"killed by {signal}",
        Outcome.TIMEOUT: "timed out",
        Outcome.MEMORY: "out of memory",
        Outcome.LAUNCH_ERROR: "could not start",
        Outcome.INIT_TIMEOUT: "not ready in time",
        Outcome.LOST: "lost with its worker",
    }
    return phrases.get(outcome, str(outcome))
