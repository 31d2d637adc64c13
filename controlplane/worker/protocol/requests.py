"""Requests to the scheduler, kept until they are answered."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count

from controlplane.wire.messages import Answer, AssignmentId, AttemptRequest, Request, is_large, size_of

_REPEAT_AFTER = 2.0
_BYTES_CHECKED_IN_A_SECOND = 2**20


@dataclass(slots=True)
class PendingRequest:
    serial: int
    request: Request
    answer: Answer | None = None  # stays none if its attempt ends first
    settled: threading.Event = field(default_factory=threading.Event)
    repeat_at: float | None = None  # none until it is sent


class RequestTracker:
    def __init__(self) -> None:
        self._serials = count(1)
        self._pending: dict[int, PendingRequest] = {}

    def __bool__(self) -> bool:
        return bool(self._pending)

    def add(self, request: Request) -> PendingRequest:
        pending = PendingRequest(next(self._serials), request)
        self._pending[pending.serial] = pending
        return pending

    def settle(self, serial: int, answer: Answer | None) -> None:
        if pending := self._pending.pop(serial, None):
            pending.answer = answer
            pending.settled.set()

    def abandon(self, ticket: AssignmentId) -> None:
        for serial, pending in list(self._pending.items()):
            if isinstance(pending.request, AttemptRequest) and pending.request.ticket == ticket:
                self.settle(serial, None)

    def due(self, heard_at: float, large: bool) -> dict[int, Request]:
        """The requests to send now. One is repeated only if the scheduler was heard after it had time to answer."""
        return {
            serial: pending.request
            for serial, pending in self._pending.items()
            if is_large(pending.request) == large and (pending.repeat_at is None or pending.repeat_at <= heard_at)
        }

    def note_sent(self, serials: Iterable[int], now: float) -> None:
        for pending in filter(None, map(self._pending.get, serials)):
            pending.repeat_at = now + _REPEAT_AFTER + size_of(pending.request) / _BYTES_CHECKED_IN_A_SECOND

    def repeat(self) -> None:
        for pending in self._pending.values():
            pending.repeat_at = None
