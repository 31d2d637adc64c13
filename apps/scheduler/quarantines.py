"""Duty: keep an app from a worker where it alone fails, and let the worker return."""

import logging
from collections import defaultdict
from datetime import timedelta
from functools import partial

from apps.catalog.services import AD_HOC
from apps.jobs.models import Attempt
from apps.scheduler.cluster import load_cluster
from apps.scheduler.context import Pass
from apps.workers.models import Quarantine
from controlplane.core import quarantine
from controlplane.core.lanes import Lane
from controlplane.core.outcomes import Outcome
from controlplane.core.policy import Policy
from controlplane.core.quarantine import Finding, Record, Run
from controlplane.core.retry import STABLE_AFTER
from controlplane.core.units import say_duration

logger = logging.getLogger(__name__)

State = Quarantine.State


class Quarantines:
    """Streaks are kept in memory; after a change of leader they are counted anew."""

    def __init__(self) -> None:
        self._records: dict[str, Record] = defaultdict(Record)
        self._lanes: dict[tuple[str, str], Lane] = {}  # of each streak's latest failure
        self._active: dict[tuple[str, str], Quarantine] = {}

    def watch(self, current: Pass, upkeep: bool) -> None:
        if upkeep or (self._active and current.ended):
            rows = (
                Quarantine.objects.filter(ended_at=None).select_related("worker") if current.agenda.quarantines else ()
            )
            before, self._active = self._active, {(row.worker.name, row.app): row for row in rows}
            for worker, app in set(before) - set(self._active):  # released by hand
                self._records[app].streaks.pop(worker, None)
        apps = set()
        for attempt in sorted(current.ended, key=lambda attempt: (attempt.ended_at, attempt.pk)):
            # Ad hoc commands share an app and nothing else.
            if attempt.app != AD_HOC and (attempt.has_failed or attempt.outcome == Outcome.SUCCEEDED):
                self._note(current, attempt)
                apps.add(attempt.app)
        for app in apps:
            for worker in list(self._records[app].streaks):
                if (row := self._active.get((worker, app))) is None or row.state == State.SUSPECTED:
                    self._judge(current, worker, app)
        if upkeep:
            for row in list(self._active.values()):
                self._keep_time(current, row)

    def _note(self, current: Pass, attempt: Attempt) -> None:
        key, record = (attempt.worker, attempt.app), self._records[attempt.app]
        if (row := self._active.get(key)) and row.state != State.SUSPECTED:
            if attempt.pk == row.probe and attempt.has_failed:
                evidence = [*row.attempts, {"id": attempt.pk, "job": attempt.job_id}][-10:]
                self._update(
                    current, row, state=State.HELD, times=row.times + 1, held_at=current.now, attempts=evidence
                )
                self._keep_time(current, row)
            elif not attempt.has_failed and (attempt.pk == row.probe or attempt.assigned_at > row.held_at):
                self._end(current, row, f"Attempt {attempt.number} of job {attempt.job_id} succeeded there.")
            return
        which = attempt.worker, attempt.job_id, attempt.task_id, attempt.pk
        record.note(Run(*which, attempt.assigned_at.timestamp(), attempt.has_failed, attempt.is_ahead))
        if attempt.has_failed:
            self._lanes[key] = Lane(attempt.queue, attempt.task.as_lane().needs, app=attempt.app)
        elif row:
            self._end(current, row)

    def _judge(self, current: Pass, worker: str, app: str) -> None:
        record, lane, row = self._records[app], self._lanes[worker, app], self._active.get((worker, app))
        policy = current.book.inherited(lane.queue, "")
        finding = record.judge(worker, policy)
        if finding == Finding.CLEAR:
            if row:
                self._end(current, row)
        elif row is None or finding == Finding.GUILTY:
            self._hold(current, worker, lane, policy, row, State.HELD if finding == Finding.GUILTY else State.SUSPECTED)

    def _hold(self, current: Pass, name: str, lane: Lane, policy: Policy, row: Quarantine | None, state: str) -> None:
        record = self._records[lane.app]
        if row is None:
            snapshot, held = load_cluster(current.now), {worker for worker, _ in self._active}
            if name not in snapshot.workers or not quarantine.may_hold(
                name, lane, snapshot.cluster.nodes, held, policy
            ):
                record.streaks.pop(name)  # so that it is not judged again at every attempt
                return
            row = Quarantine(worker=snapshot.workers[name], app=lane.app, queue=lane.queue, began_at=current.now)
        row.state, row.held_at, row.evidence = state, current.now, record.evidence(name, policy)
        row.until = current.now + timedelta(seconds=quarantine.cooldown(1, policy))
        row.attempts = [{"id": run.attempt, "job": run.job} for run in record.streaks[name].latest]
        notice = ("worker.quarantined", {"worker": name, "app": lane.app, "evidence": row.evidence})
        current.write(row.save, *[notice] * (state == State.HELD))
        self._active[name, lane.app] = row
        if state == State.HELD:
            logger.warning("Worker %s is quarantined for %s. %s", name, lane.app, row.evidence)

    def _keep_time(self, current: Pass, row: Quarantine) -> None:
        policy = current.book.inherited(row.queue, "")
        until = row.held_at + timedelta(seconds=quarantine.cooldown(row.times, policy))
        if not policy["quarantine.enabled"] or (row.state == State.SUSPECTED and until <= current.now):
            self._end(current, row, "Quarantine was turned off.")
        elif row.state == State.PROBING:
            began = (
                Attempt.objects.filter(id=row.probe or 0, ended_at=None).values_list("assigned_at", flat=True).first()
            )
            if began is None:  # it was lost or stopped, which shows nothing
                self._update(current, row, state=State.PROBATION)
            elif (current.now - began).total_seconds() >= STABLE_AFTER:
                self._end(current, row, f"Its probe has run for {say_duration(STABLE_AFTER)}.")
        elif row.state != State.SUSPECTED:
            self._update(current, row, state=State.PROBATION if until <= current.now else State.HELD, until=until)

    def _update(self, current: Pass, row: Quarantine, **fields: object) -> None:
        """Only these fields: an operator may have released it meanwhile."""
        if any(getattr(row, name) != value for name, value in fields.items()):
            vars(row).update(fields)
            current.write(partial(Quarantine.objects.filter(id=row.pk, ended_at=None).update, **fields))

    def _end(self, current: Pass, row: Quarantine, why: str = "") -> None:
        del self._active[row.worker.name, row.app]
        if row.state == State.SUSPECTED:  # it never was a quarantine
            current.write(row.delete)
        else:
            self._records[row.app].streaks.pop(row.worker.name, None)
            self._update(current, row, ended_at=current.now, ending=why)
            logger.info("Worker %s may run %s again. %s", row.worker.name, row.app, why)
