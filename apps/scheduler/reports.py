"""Duty: record what workers report, and confirm it once it is committed."""

import json
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import reduce
from operator import or_
from typing import NamedTuple

from django.db.models import Q

from apps.jobs import logs
from apps.jobs.models import Attempt
from apps.jobs.transitions.changes import Changes
from apps.jobs.transitions.finish import End, finish
from apps.jobs.transitions.start import mark_started
from apps.scheduler.context import Pass
from controlplane.core.values import storable
from controlplane.wire.messages import Finished, Report, Shipment, Ticket, Update


class _Heard(NamedTuple):
    attempt: Attempt
    report: Report


def record_logs(current: Pass, shipments: Sequence[Shipment]) -> None:
    attempts = _attempts(shipment.chunk.ticket for shipment in shipments)
    known = [shipment for shipment in shipments if shipment.chunk.ticket in attempts]
    current.guard.commit(
        known,
        lambda batch: logs.store([(attempts[s.chunk.ticket], s.chunk) for s in batch]),
        lambda _: None,
        current.now,
    )
    # Also one that could not be stored: it would fail again, and hold back the rest of its log.
    for shipment in shipments:
        current.mail.to(shipment.worker, shipment.incarnation).confirmed_chunks.append(shipment.serial)


def record_reports(current: Pass, updates: Sequence[Update]) -> None:
    latest: dict[Ticket, Report] = {}
    for report in (report for update in updates for report in update.reports.values()):
        if isinstance(report, Finished) or not isinstance(latest.get(report.ticket), Finished):
            latest[report.ticket] = report
    # Reports for unknown or superseded attempts change nothing, and are confirmed all the same.
    heard = [_Heard(attempt, latest[ticket]) for ticket, attempt in _attempts(latest, ended_at=None).items()]
    starts = [item for item in heard if not isinstance(item.report, Finished) and not item.attempt.started_at]
    ends = [item for item in heard if isinstance(item.report, Finished)]

    def write_starts(batch: Sequence[_Heard]) -> None:
        mark_started([(attempt, _moment(report, current.now)) for attempt, report in batch])

    committed = current.guard.commit(starts, write_starts, _job_of, current.now)
    committed += current.change(ends, _job_of, _write_ends)
    set_aside = {item.report.ticket for item in starts + ends}
    set_aside -= {item.report.ticket for batch, _ in committed for item in batch}
    for update in updates:
        if serials := [serial for serial, report in update.reports.items() if report.ticket not in set_aside]:
            current.mail.to(update.worker, update.incarnation).confirmed_reports += serials


def _job_of(item: _Heard) -> int:
    return item.attempt.job_id


def _attempts(tickets: Iterable[Ticket], **conditions: object) -> dict[Ticket, Attempt]:
    numbers: dict[str, list[int]] = {}
    for ticket in tickets:
        numbers.setdefault(storable(ticket.incarnation), []).append(ticket.number)
    if not numbers:
        return {}
    wanted = reduce(or_, (Q(incarnation=incarnation, assignment__in=listed) for incarnation, listed in numbers.items()))
    return {Ticket(row.incarnation, row.assignment): row for row in Attempt.objects.filter(wanted, **conditions)}


def _moment(report: Report, now: datetime) -> datetime:
    return now - timedelta(seconds=report.age)


def _write_ends(changes: Changes, batch: Sequence[_Heard]) -> None:
    ends = []
    for attempt, report in batch:
        assert isinstance(report, Finished)
        attempt.ended_at = max(_moment(report, changes.now), attempt.assigned_at)
        if report.duration is not None:
            started_at = max(attempt.ended_at - timedelta(seconds=report.duration), attempt.assigned_at)
            attempt.started_at = attempt.ready_at = min(attempt.started_at or started_at, attempt.ended_at)
        attempt.outcome, attempt.exit_code, attempt.signal = report.outcome, report.exit_code, report.signal
        attempt.detail, attempt.peak_memory = storable(report.detail[:2000]), report.peak_memory
        attempt.stdout_size, attempt.stderr_size = report.stdout_size, report.stderr_size
        ends.append(End(attempt, None if report.result is None else json.loads(report.result)))
    finish(changes, ends)
