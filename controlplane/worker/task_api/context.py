"""A running attempt, as its own program and the scheduler know it: whether it is ready, and how it asks."""

import secrets
import threading

from controlplane.core.parsing import patterns
from controlplane.wire.messages import Assignment, AssignmentId, Started
from controlplane.worker.clock import clock
from controlplane.worker.collectives.member import Member
from controlplane.worker.interfaces import Reporter

_CARRIED = 4096


class AttemptContext:
    def __init__(self, ticket: AssignmentId, assignment: Assignment, reporter: Reporter) -> None:
        self.ticket, self.assignment, self.reporter = ticket, assignment, reporter
        self.began, self.token = clock(), secrets.token_hex(16)
        self.ready_after: float | None = 0 if assignment.ready == "spawn" else None
        self.member: Member | None = None
        self._pattern = assignment.ready["output"] if isinstance(assignment.ready, dict) else ""
        self._recent: dict[int, bytes] = {}
        self._lock = threading.RLock()
        self._is_too_late = False

    def announce(self) -> None:
        with self._lock:
            self.reporter.started(Started(self.ticket, ready_after=self.ready_after), self.began)

    def become_ready(self) -> None:
        with self._lock:
            if self.ready_after is None and not self._is_too_late:
                self.ready_after = clock() - self.began
                self.announce()

    def give_up_waiting(self) -> bool:
        """Whether it is still not ready. If so it never will be, whatever it says while it is stopped."""
        with self._lock:
            self._is_too_late = self.ready_after is None
            return self._is_too_late

    def read(self, pipe: int, data: bytes) -> None:
        """Look for the pattern, also where it is split between two reads."""
        if self._pattern and self.ready_after is None:
            text = self._recent.get(pipe, b"") + data
            # The end of a read is no end of a line: a mark there keeps $ from taking it for one.
            if patterns.occurs(self._pattern, text if text.endswith(b"\n") else text + b"\xff"):
                self.become_ready()
            if len(text) > _CARRIED:  # from the start of a line, so that ^ stays true
                text = text[max(text.find(b"\n", -_CARRIED), len(text) - _CARRIED) :]
            self._recent[pipe] = text
