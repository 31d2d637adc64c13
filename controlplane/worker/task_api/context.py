"""The state of a running attempt that its executor and its task's calls share."""

import secrets
import threading

from controlplane.core.parsing import patterns
from controlplane.wire.messages import Assignment, AssignmentId, Started
from controlplane.worker.clock import clock
from controlplane.worker.collectives.member import Member
from controlplane.worker.interfaces import Reporter

_OVERLAP_BYTES = 4096


class AttemptContext:
    """An attempt's assignment, token and group member, and whether it has become ready."""

    def __init__(self, ticket: AssignmentId, assignment: Assignment, reporter: Reporter) -> None:
        self.ticket, self.assignment, self.reporter = ticket, assignment, reporter
        self.began, self.token = clock(), secrets.token_hex(16)
        self.ready_after: float | None = 0 if assignment.ready == "spawn" else None
        self.member: Member | None = None
        self._pattern = assignment.ready["output"] if isinstance(assignment.ready, dict) else ""
        self._recent: dict[int, bytes] = {}
        self._lock = threading.RLock()
        self._is_too_late = False

    def report_started(self) -> None:
        with self._lock:
            self.reporter.started(Started(self.ticket, ready_after=self.ready_after), self.began)

    def become_ready(self) -> None:
        with self._lock:
            if self.ready_after is None and not self._is_too_late:
                self.ready_after = clock() - self.began
                self.report_started()

    def give_up_waiting(self) -> bool:
        """Return True if it is not ready yet, and in that case ignore any later sign of readiness."""
        with self._lock:
            self._is_too_late = self.ready_after is None
            return self._is_too_late

    def read(self, pipe: int, data: bytes) -> None:
        """Search output for the app's `ready` pattern, which may be split between two reads."""
        if self._pattern and self.ready_after is None:
            text = self._recent.get(pipe, b"") + data
            # The end of a read is no end of a line: a mark there keeps $ from taking it for one.
            if patterns.occurs(self._pattern, text if text.endswith(b"\n") else text + b"\xff"):
                self.become_ready()
            if len(text) > _OVERLAP_BYTES:  # from the start of a line, so that ^ stays true
                text = text[max(text.find(b"\n", -_OVERLAP_BYTES), len(text) - _OVERLAP_BYTES) :]
            self._recent[pipe] = text
