"""The worker's reports, kept until the scheduler confirms that they are committed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import count

from msgspec.structs import replace

from controlplane.core.parsing.units import LONGEST
from controlplane.wire.messages import AssignmentId, Finished, Report

_REPEAT_AFTER = 1.0
# Results above this size are spread over updates, so that no heartbeat waits for many of them.
_LARGE_RESULT = 1024
_LARGE_RESULTS_IN_AN_UPDATE = 128 * 1024
_REPEAT_LARGE_AFTER = 5.0


@dataclass(slots=True)
class _PendingReport:
    report: Report
    happened_at: float
    due_at: float
    is_urgent: bool
    held_until: float = 0  # while its log is not stored
    sent_at: float | None = None

    @property
    def large_size(self) -> int:
        if not isinstance(report := self.report, Finished):
            return 0
        size = len(report.result or "") + (len(report.task_end.retry) if report.task_end else 0)
        return size if size > _LARGE_RESULT else 0

    @property
    def next_at(self) -> float:
        return max(self.due_at, self.held_until)


class Outbox:
    def __init__(self) -> None:
        self._serials = count(1)
        self._reports: dict[int, _PendingReport] = {}
        self._serial_of: dict[AssignmentId, int] = {}
        self._next_due_at = float("inf")
        self._unsent: dict[int, _PendingReport] = {}
        self._next_repeat_at = float("inf")  # until then, only the unsent need be looked at

    def __bool__(self) -> bool:
        return bool(self._reports)

    def add(
        self, report: Report, happened_at: float, due_at: float, held_until: float = 0, is_urgent: bool = False
    ) -> None:
        """Queue a report in place of the attempt's earlier one. An urgent report goes with every heartbeat."""
        self._remove(self._serial_of.get(report.ticket, 0))
        self._serial_of[report.ticket] = serial = next(self._serials)
        pending = _PendingReport(report, happened_at, due_at, is_urgent, held_until)
        self._reports[serial] = self._unsent[serial] = pending
        self._next_due_at = min(self._next_due_at, pending.next_at)

    def _remove(self, serial: int) -> _PendingReport | None:
        self._unsent.pop(serial, None)
        return self._reports.pop(serial, None)

    def release(self, tickets: Iterable[AssignmentId], is_held: Callable[[AssignmentId], bool]) -> None:
        for ticket in tickets:
            if (pending := self._reports.get(self._serial_of.get(ticket, 0))) and not is_held(ticket):
                pending.held_until = 0
                self._next_due_at = min(self._next_due_at, pending.due_at)

    def finishes(self) -> list[AssignmentId]:
        return [pending.report.ticket for pending in self._reports.values() if isinstance(pending.report, Finished)]

    def confirm(self, serials: Iterable[int]) -> list[AssignmentId]:
        """Returns the attempts whose finish is confirmed."""
        confirmed = [pending.report for serial in serials if (pending := self._remove(serial))]
        for report in confirmed:
            del self._serial_of[report.ticket]
        return [report.ticket for report in confirmed if isinstance(report, Finished)]

    def next_due_at(self) -> float:
        """When the next report is due. It may be too early, if that report has been confirmed or replaced."""
        return self._next_due_at

    def overdue(self, now: float) -> bool:
        sent = self._reports.values() if self._next_repeat_at <= now else ()
        return any(pending.sent_at is not None and pending.due_at <= now for pending in sent)

    def take(self, now: float, heard_at: float, with_heartbeat: bool, is_last: bool = False) -> dict[int, Report]:
        """The reports to send now, oldest first. Finishes that could wait go along with any that cannot."""
        taken, room = {}, _LARGE_RESULTS_IN_AN_UPDATE
        is_whole = with_heartbeat or is_last or self._next_repeat_at <= now
        looked_at = dict(self._reports if is_whole else self._unsent)
        is_sending = any(pending.next_at <= now for pending in looked_at.values())
        for serial, pending in looked_at.items():
            goes_along = is_sending and pending.sent_at is None and isinstance(pending.report, Finished)
            is_wanted = pending.held_until <= now and (with_heartbeat or goes_along or pending.due_at <= now)
            if is_wanted and pending.large_size:
                if pending.sent_at is not None and heard_at < pending.sent_at + _REPEAT_LARGE_AFTER:
                    is_wanted, pending.due_at = False, now + _REPEAT_AFTER
                elif is_wanted := room > 0:
                    room -= pending.large_size
            if is_wanted or is_last or (with_heartbeat and pending.is_urgent):
                pending.sent_at, pending.due_at = now, now + _REPEAT_AFTER
                self._unsent.pop(serial, None)
                taken[serial] = replace(pending.report, age=min(LONGEST, max(0, now - pending.happened_at)))
        repeats = [pending.next_at for pending in looked_at.values() if pending.sent_at is not None]
        self._next_repeat_at = min([*repeats, float("inf") if is_whole else self._next_repeat_at])
        self._next_due_at = min([*(pending.next_at for pending in self._unsent.values()), self._next_repeat_at])
        return taken

    def repeat(self) -> None:
        for pending in self._reports.values():
            pending.sent_at = None
        self._unsent = dict(self._reports)
