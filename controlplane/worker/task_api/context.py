"""The state of a running attempt that its executor and its task's calls share."""

import os
import secrets
import threading
from collections.abc import Callable, Mapping
from typing import Any

from controlplane.core.parsing import patterns
from controlplane.wire.messages import Assignment, AssignmentId, Started, WorkDone
from controlplane.worker.clock import clock
from controlplane.worker.collectives.member import Member
from controlplane.worker.interfaces import Reporter
from controlplane.worker.logs.masking import SecretMasker

_OVERLAP_BYTES = 4096
_WORK_REPORTED_EVERY = 0.45


class AttemptContext:
    """An attempt's assignment, token and group member, whether it has become ready, and how far it has come."""

    def __init__(self, ticket: AssignmentId, assignment: Assignment, reporter: Reporter) -> None:
        self.ticket, self.assignment, self.reporter = ticket, assignment, reporter
        self.began, self.token = clock(), secrets.token_hex(16)
        self.secrets = SecretMasker(os.environ[name] for name in assignment.pass_env)
        self.ready_after: float | None = 0 if assignment.ready == "spawn" and not assignment.function else None
        self.work_done: WorkDone | None = None
        self.member: Member | None = None
        self.pid: int | None = None  # of a function's process
        self.command = ""  # it is no attempt, but something that a project's process does for the worker
        self.extra_calls: Mapping[str, Callable[[Any], Any]] = {}
        self._pattern = assignment.ready["output"] if isinstance(assignment.ready, dict) else ""
        self._recent: dict[int, bytes] = {}
        self._lock = threading.RLock()
        self._is_too_late = False
        self._work_reported: WorkDone | None = None
        self._next_work_report = 0.0

    def may_start(self, stop: threading.Event) -> bool:
        """Checked just before the start, since the worker may have been frozen after it took the assignment."""
        return self.reporter.is_leased(self.began) and not stop.is_set()

    def report_started(self) -> None:
        with self._lock:
            self._work_reported = work = self.work_done
            self.reporter.started(Started(self.ticket, ready_after=self.ready_after, work_done=work), self.began)

    def report_work_done(self) -> None:
        """If it has changed, and has not been reported just now."""
        if self.work_done != self._work_reported and (now := clock()) >= self._next_work_report:
            self._next_work_report = now + _WORK_REPORTED_EVERY
            self.report_started()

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
