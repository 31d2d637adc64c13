"""Programs' requests to the scheduler, kept until they are answered."""

import threading
from dataclasses import dataclass, field
from itertools import count

from controlplane.wire.messages import Answer, Request, Ticket

_REPEAT_AFTER = 2.0


@dataclass(slots=True)
class Pending:
    request: Request
    answer: Answer | None = None  # stays none if its attempt ends first
    settled: threading.Event = field(default_factory=threading.Event)
    sent_at: float | None = None


class Requests:
    def __init__(self) -> None:
        self._serials = count(1)
        self._pending: dict[int, Pending] = {}

    def add(self, request: Request) -> Pending:
        self._pending[next(self._serials)] = pending = Pending(request)
        return pending

    def settle(self, serial: int, answer: Answer | None) -> None:
        if pending := self._pending.pop(serial, None):
            pending.answer = answer
            pending.settled.set()

    def abandon(self, ticket: Ticket) -> None:
        for serial in [serial for serial, pending in self._pending.items() if pending.request.ticket == ticket]:
            self.settle(serial, None)

    def take(self, now: float, heard_at: float) -> dict[int, Request]:
        """Those to send now. They can be large, so they are repeated only to a scheduler that is there."""
        taken = {}
        for serial, pending in self._pending.items():
            if pending.sent_at is None or pending.sent_at + _REPEAT_AFTER <= heard_at:
                pending.sent_at = now
                taken[serial] = pending.request
        return taken

    def repeat(self) -> None:
        for pending in self._pending.values():
            pending.sent_at = None
