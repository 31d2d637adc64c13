"""What the worker has to say, kept until the scheduler confirms that it is committed."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count

from msgspec.structs import replace

from controlplane.core.units import LONGEST
from controlplane.wire.messages import Chunk, Finished, Report, Ticket

_REPEAT_REPORT_AFTER = 1.0
_REPEAT_CHUNK_AFTER = 5.0


@dataclass(slots=True)
class _PendingReport:
    report: Report
    happened_at: float
    due_at: float
    sent: bool = False


@dataclass(slots=True)
class _PendingChunk:
    chunk: Chunk
    sent_at: float | None = None


class Outbox:
    def __init__(self) -> None:
        self._serials = count(1)
        self._reports: dict[int, _PendingReport] = {}
        self._chunks: dict[int, _PendingChunk] = {}
        self._serials_of: dict[Ticket, set[int]] = defaultdict(set)
        self._finished: set[Ticket] = set()
        self._next_due_at = float("inf")

    def __bool__(self) -> bool:
        return bool(self._reports or self._chunks)

    def add_report(self, report: Report, happened_at: float, due_at: float) -> None:
        serials = self._serials_of[report.ticket]
        if isinstance(report, Finished):
            self._finished.add(report.ticket)
        serials -= {serial for serial in serials if self._reports.pop(serial, None)}  # it says all that they said
        serials.add(serial := next(self._serials))
        self._next_due_at = min(self._next_due_at, due_at)
        self._reports[serial] = _PendingReport(report, happened_at, due_at)

    def add_chunks(self, chunks: Iterable[Chunk]) -> None:
        for chunk in chunks:
            self._serials_of[chunk.ticket].add(serial := next(self._serials))
            self._chunks[serial] = _PendingChunk(chunk)

    def chunks_of(self, ticket: Ticket) -> list[Chunk]:
        return [self._chunks[serial].chunk for serial in self._serials_of.get(ticket, ()) if serial in self._chunks]

    def finishes(self) -> list[Ticket]:
        return [pending.report.ticket for pending in self._reports.values() if isinstance(pending.report, Finished)]

    def confirm(self, serials: Iterable[int]) -> list[Ticket]:
        """Returns the attempts about which nothing is left to say."""
        done = []
        for serial in serials:
            if report := self._reports.pop(serial, None):
                ticket = report.report.ticket
            elif chunk := self._chunks.pop(serial, None):
                ticket = chunk.chunk.ticket
            else:
                continue
            self._serials_of[ticket].discard(serial)
            if ticket in self._finished and not self._serials_of[ticket]:
                self._finished.remove(ticket)
                del self._serials_of[ticket]
                done.append(ticket)
        return done

    def next_due_at(self) -> float:
        """Never late, but early if that report has since been confirmed or replaced."""
        return self._next_due_at

    def overdue(self, now: float) -> bool:
        return any(pending.sent and pending.due_at <= now for pending in self._reports.values())

    def take_reports(self, now: float, everything: bool) -> dict[int, Report]:
        """The reports to send now, oldest first. Finishes that could wait go along with any that cannot."""
        taken = {}
        is_sending = any(pending.due_at <= now for pending in self._reports.values())
        for serial, pending in self._reports.items():
            goes_along = is_sending and not pending.sent and isinstance(pending.report, Finished)
            if everything or goes_along or pending.due_at <= now:
                pending.sent, pending.due_at = True, now + _REPEAT_REPORT_AFTER
                taken[serial] = replace(pending.report, age=min(LONGEST, max(0, now - pending.happened_at)))
        self._next_due_at = min((pending.due_at for pending in self._reports.values()), default=float("inf"))
        return taken

    def take_chunks(self, now: float, heard_at: float) -> dict[int, Chunk]:
        """The chunks to send now. They are large, so they are repeated only to a scheduler that is there."""
        taken = {}
        for serial, pending in self._chunks.items():
            if pending.sent_at is None or pending.sent_at + _REPEAT_CHUNK_AFTER <= heard_at:
                pending.sent_at = now
                taken[serial] = pending.chunk
        return taken

    def repeat_chunks(self) -> None:
        for pending in self._chunks.values():
            pending.sent_at = None
