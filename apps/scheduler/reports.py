"""Stores workers' logs and their reports of attempts' starts, progress and ends, and confirms each once committed."""

import json
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from apps.jobs.models import Attempt
from apps.jobs.queries import logs
from apps.jobs.queries.evidence import reads_output, searched_in_time
from apps.jobs.sql import rows
from apps.jobs.sql.attempts import by_assignment, write_progress
from apps.jobs.transitions.ends import AttemptEnd
from apps.jobs.transitions.finish import finish
from apps.jobs.transitions.logs import store
from apps.jobs.transitions.reported import set_exception, set_progress
from apps.jobs.transitions.start import record_starts, undo_assignments
from apps.jobs.transitions.unit_of_work import UnitOfWork
from apps.queues.services import ensure_project_queues
from apps.scheduler.scheduler_pass import SchedulerPass
from controlplane.core.outcomes import FAILURES, Outcome
from controlplane.core.parsing.values import storable
from controlplane.wire.messages import AssignmentId, Finished, LogMessage, Report, Update

_LAST = 2**62  # in place of a finish's serial, which begins anew when the worker's next start replays it


class _ReceivedReport(NamedTuple):
    """A worker's report, with the stored attempt that it is about."""

    attempt: Attempt
    report: Report
    serial: int


def record_logs(current: SchedulerPass, shipments: Sequence[LogMessage]) -> None:
    attempts = attempts_of(shipment.chunk.ticket for shipment in shipments)
    known = [shipment for shipment in shipments if shipment.chunk.ticket in attempts]
    current.writer.commit(
        known,
        lambda batch: store([(attempts[s.chunk.ticket], s.chunk) for s in batch]),
        lambda _: None,
        current.now,
    )
    # Also one that could not be stored: it would fail again, and hold back the rest of its log.
    for shipment in shipments:
        current.publisher.orders_for(shipment.worker, shipment.incarnation).confirmed_chunks.append(shipment.serial)


def record_reports(current: SchedulerPass, updates: Sequence[Update]) -> list[Update]:
    """Returns the reports whose jobs were locked, for the next pass: their worker may not be there to repeat them."""
    latest: dict[AssignmentId, tuple[Report, int]] = {}
    for serial, report in sorted((numbered for update in updates for numbered in update.reports.items()), key=_order):
        latest[report.ticket] = report, serial
    # Reports for unknown or superseded attempts change nothing, and are confirmed all the same.
    heard = [
        _ReceivedReport(attempt, *latest[ticket])
        for ticket, attempt in attempts_of(latest).items()
        if not attempt.ended_at
    ]
    running = [item for item in heard if not isinstance(item.report, Finished)]
    starts = list(filter(_is_new_start, running))
    ends = [item for item in heard if isinstance(item.report, Finished) and not _is_handed_back(item)]
    handed_back = list(filter(_is_handed_back, heard))
    current.handed_back |= {item.attempt.app for item in handed_back}
    staying = {update.incarnation for update in updates}
    staying -= {update.incarnation for update in updates if update.heartbeat and update.heartbeat.leaving}

    committed = current.change_jobs(starts, _job_of, _write_starts)
    committed += current.change_jobs(
        handed_back, _job_of, lambda changes, batch: undo_assignments(changes, [item.attempt for item in batch])
    )
    unconfirmed = {item.report.ticket for item in starts + ends + handed_back}
    unconfirmed -= {item.report.ticket for batch, _ in committed for item in batch}
    unconfirmed |= _record_progress(current, running)
    for _, written in current.change_jobs(ends, _job_of, lambda changes, batch: _write_ends(changes, batch, staying)):
        unconfirmed -= written
    for update in updates:
        if serials := [serial for serial, report in update.reports.items() if report.ticket not in unconfirmed]:
            current.publisher.orders_for(update.worker, update.incarnation).confirmed_reports += serials
    held = {
        item.report.ticket for item in heard if item.report.ticket in unconfirmed and _job_of(item) in current.locked
    }
    return _only(updates, held) if held else []


def _record_progress(current: SchedulerPass, running: Sequence[_ReceivedReport]) -> set[AssignmentId]:
    """Returns those that could not be written yet. No decision rests on progress, so no job is locked."""
    news = {attempt: report.ticket for attempt, report, n in running if set_progress(attempt, report.work_done, n)}
    committed = current.writer.commit(list(news), write_progress, lambda _: None, current.now)
    return {news[attempt] for batch, written in committed for attempt in batch if attempt.pk not in written}


def _only(updates: Sequence[Update], tickets: Collection[AssignmentId]) -> list[Update]:
    """The reports of these attempts, each once."""
    by_worker: dict[str, Update] = {}
    for update in updates:
        if own := {serial: report for serial, report in update.reports.items() if report.ticket in tickets}:
            blank = Update(update.version, update.worker, update.incarnation)
            by_worker.setdefault(update.incarnation, blank).reports.update(own)
    return list(by_worker.values())


def _is_new_start(item: _ReceivedReport) -> bool:
    attempt, report, _ = item
    return not attempt.ready_at and (not attempt.started_at or report.ready_after is not None)


def _is_handed_back(item: _ReceivedReport) -> bool:
    attempt, report, _ = item
    return (
        attempt.is_ahead
        and isinstance(report, Finished)
        and (report.outcome, report.duration) == (Outcome.STOPPED, None)
    )


def _order(numbered: tuple[int, Report]) -> tuple[bool, bool, int]:
    serial, report = numbered
    return isinstance(report, Finished), report.ready_after is not None, serial


def _job_of(item: _ReceivedReport) -> int:
    return item.attempt.job_id


def attempts_of(tickets: Iterable[AssignmentId]) -> dict[AssignmentId, Attempt]:
    numbers: dict[str, list[int]] = {}
    for ticket in tickets:
        numbers.setdefault(storable(ticket.incarnation), []).append(ticket.number)
    return {AssignmentId(row.incarnation, row.assignment): row for row in by_assignment(numbers)}


def _reported_at(report: Report, now: datetime) -> datetime:
    return now - timedelta(seconds=report.age)


def _set_start_times(attempt: Attempt, report: Report, started_at: datetime, latest: datetime) -> None:
    attempt.start(at := min(attempt.started_at or max(started_at, attempt.assigned_at), latest))
    if report.ready_after is not None:
        attempt.ready_at = min(at + timedelta(seconds=report.ready_after), latest)


def _write_starts(changes: UnitOfWork, batch: Sequence[_ReceivedReport]) -> None:
    for attempt, report, _ in batch:
        _set_start_times(attempt, report, _reported_at(report, changes.now), max(changes.now, attempt.assigned_at))
    record_starts(changes, [item.attempt for item in batch])


def _write_ends(changes: UnitOfWork, batch: Sequence[_ReceivedReport], staying: Collection[str]) -> set[AssignmentId]:
    """Returns those that were written."""
    ends = {}
    for stored, report, _ in batch:
        assert isinstance(report, Finished)
        attempt = rows.copy(stored)  # if this batch raises, its halves start from what is stored
        ended_at = max(_reported_at(report, changes.now), attempt.assigned_at)
        if report.duration is not None:
            _set_start_times(attempt, report, ended_at - timedelta(seconds=report.duration), ended_at)
        attempt.end(ended_at, report.outcome)
        attempt.exit_code, attempt.signal = report.exit_code, report.signal
        attempt.detail, attempt.peak_memory = storable(report.detail[:2000]), report.peak_memory
        attempt.cpu_seconds = report.cpu_seconds
        attempt.stdout_size, attempt.stderr_size = report.stdout_size, report.stderr_size
        set_progress(attempt, report.work_done, _LAST)
        if report.exception and not attempt.is_final:
            set_exception(attempt, report.exception)
        ends[report.ticket] = AttemptEnd(
            attempt, None if report.result is None else json.loads(report.result), report.progress, report.task_end
        )
    waiting = [
        report.ticket for _, report, _ in batch if report.ticket.incarnation in staying and report.age < logs.PATIENCE
    ]
    for ticket in _undecidable(changes, {ticket: ends[ticket].attempt for ticket in waiting}):
        del ends[ticket]
    moves = {raised.queue: end.attempt.worker for end in ends.values() if (raised := end.attempt.raised)}
    for queue in filter(None, moves):
        ensure_project_queues(f"worker {moves[queue]}", [queue])
    finish(changes, list(ends.values()))
    return set(ends)


def _undecidable(changes: UnitOfWork, attempts: dict[AssignmentId, Attempt]) -> list[AssignmentId]:
    """Failures whose output a rule must read, while it is on its way or time is short. They will be reported again."""
    cases = {}
    for ticket, attempt in attempts.items():
        job = changes.jobs[attempt.job_id]
        if (attempt.outcome in FAILURES or job.behaviour.runs_until_stopped) and reads_output(changes.policy(job)):
            cases[ticket] = (attempt, changes.policy(job))
    early = logs.incomplete([attempt for attempt, _ in cases.values()])
    complete = [ticket for ticket, (attempt, _) in cases.items() if attempt.pk not in early]
    decidable = set(complete[: searched_in_time([cases[ticket] for ticket in complete])])
    return [ticket for ticket in cases if ticket not in decidable]
