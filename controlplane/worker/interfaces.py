"""The interfaces between the agent and whatever runs its assignments."""

import threading
from typing import Protocol

from controlplane.core.outcomes import Outcome
from controlplane.wire.messages import Answer, Assignment, AssignmentId, Chunk, Finished, Request, Started, Stream


class Reporter(Protocol):
    """What a running attempt may tell or ask the agent."""

    def started(self, report: Started, began: float) -> None: ...
    def is_leased(self, since: float) -> bool: ...
    def ask(self, request: Request, patience: float | None = None) -> Answer | None:
        """Blocks until the scheduler answers; none if the attempt or the patience ends first."""


class LogSink(Protocol):
    """Where an attempt's output goes; see `LogQueue`."""

    def add(self, chunk: Chunk, gap: range) -> None: ...
    def close(self, ticket: AssignmentId) -> None: ...
    def is_idle(self, ticket: AssignmentId, stream: Stream) -> bool: ...
    def is_full(self, ticket: AssignmentId, stream: Stream) -> bool: ...


class Executor(Protocol):
    """Runs assignments. The agent calls `run` from one thread for each slot."""

    def run(self, assignment: Assignment, stop: threading.Event, reporter: Reporter) -> Finished:
        """Run one attempt, and return its report once nothing of it is left running.

        It must not start unless `reporter.is_leased`, and must end early when `stop` is set.
        """

    def close(self) -> None:
        """Release what it holds, when the worker exits."""


def never_started(ticket: AssignmentId) -> Finished:
    return Finished(ticket, Outcome.STOPPED, detail="It never started.")
