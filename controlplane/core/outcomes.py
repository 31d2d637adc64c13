"""The ways in which an attempt can end."""

from enum import StrEnum


class Outcome(StrEnum):
    SUCCEEDED = "succeeded"
    EXIT = "exit"
    SIGNAL = "signal"
    TIMEOUT = "timeout"
    LAUNCH_ERROR = "launch_error"
    LOST = "lost"
    CANCELLED = "cancelled"
    STOPPED = "stopped"


FAILURES = frozenset({Outcome.EXIT, Outcome.SIGNAL, Outcome.TIMEOUT, Outcome.LAUNCH_ERROR})


def say_outcome(outcome: str, exit_code: int | None = None, signal: str = "") -> str:
    phrases: dict[str, str] = {
        Outcome.EXIT: f"exit {exit_code}",
        Outcome.SIGNAL: f"killed by {signal}",
        Outcome.TIMEOUT: "timed out",
        Outcome.LAUNCH_ERROR: "could not start",
        Outcome.LOST: "lost with its worker",
    }
    return phrases.get(outcome, str(outcome))
