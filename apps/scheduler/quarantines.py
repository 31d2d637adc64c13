"""Quarantine: keeps an app off a worker on which it fails while it works elsewhere."""

import logging
from collections import defaultdict
from collections.abc import Callable
from datetime import timedelta
from functools import cache, partial

from apps.catalog.services import AD_HOC
from apps.jobs.models import Attempt
from apps.jobs.queries.cluster import ClusterSnapshot, load_cluster
from apps.scheduler.scheduler_pass import SchedulerPass
from apps.webhooks.transitions import Notice
from apps.workers.models import Quarantine
from controlplane.core.alerts.events import Scope
from controlplane.core.failures.retry import STABLE_AFTER
from controlplane.core.outcomes import Outcome
from controlplane.core.parsing.units import format_duration
from controlplane.core.scheduling import quarantine
from controlplane.core.scheduling.lanes import Lane
from controlplane.core.scheduling.quarantine import AppStreaks, EndedAttempt, Judgement, LiveAttempt

logger = logging.getLogger(__name__)

State = Quarantine.State


class QuarantineMonitor:
    """Counts each app's failures in a row on each worker, and begins and ends quarantines.

    The counts are kept in memory; a new leader starts them again.
    """

    def __init__(self) -> None:
        self._records: dict[str, AppStreaks] = defaultdict(AppStreaks)
        self._lanes: dict[tuple[str, str], Lane] = {}  # of each streak's latest failure
        self._active: dict[tuple[str, str], Quarantine] = {}

    def update(self, current: SchedulerPass, upkeep: bool) -> None:
        if upkeep or (self._active and current.ended):
            rows = (
                Quarantine.objects.filter(ended_at=None).select_related("worker") if current.pending.quarantines else ()
            )
            before, self._active = self._active, {(row.worker.name, row.app): row for row in rows}
            for worker, app in set(before) - set(self._active):  # released by hand
                self._records[app].streaks.pop(worker, None)
        apps = set()
        for attempt in sorted(current.ended, key=lambda attempt: (attempt.ended_at, attempt.pk)):
            # Ad hoc commands share an app and nothing else.
            if attempt.app != AD_HOC and (attempt.has_failed or attempt.outcome == Outcome.SUCCEEDED):
                self._record_attempt(current, attempt)
                apps.add(attempt.app)
        if upkeep:  # time alone makes evidence of what is still running
            apps |= {app for (_, app), row in self._active.items() if row.state == State.SUSPECTED}
        for app in apps:
            self._review(current, app)
        if upkeep:
            for row in list(self._active.values()):
                self._check_timers(current, row)

    def _record_attempt(self, current: SchedulerPass, attempt: Attempt) -> None:
        key, record = (attempt.worker, attempt.app), self._records[attempt.app]
        if (row := self._active.get(key)) and row.state != State.SUSPECTED:
            if attempt.pk == row.probe and attempt.has_failed:
                evidence = [*row.attempts, {"id": attempt.pk, "job": attempt.job_id}][-10:]
                self._save(current, row, state=State.HELD, times=row.times + 1, held_at=current.now, attempts=evidence)
                self._check_timers(current, row)
            elif not attempt.has_failed and (attempt.pk == row.probe or attempt.assigned_at > row.held_at):
                self._end(current, row, f"Attempt {attempt.number} of job {attempt.job_id} succeeded there.")
            return
        which = attempt.worker, attempt.job_id, attempt.task_id, attempt.pk
        took = (attempt.ended_at - attempt.started_at).total_seconds() if attempt.started_at and attempt.ended_at else 0
        record.note(EndedAttempt(*which, attempt.assigned_at.timestamp(), attempt.has_failed, attempt.is_ahead, took))
        if attempt.has_failed:
            self._lanes[key] = Lane(attempt.queue, attempt.task.as_lane().needs, app=attempt.app)
            if row and attempt.pk == row.probe:
                self._save(current, row, probe=None, times=row.times + 1, held_at=current.now)
        elif row:
            self._end(current, row)

    def _review(self, current: SchedulerPass, app: str) -> None:
        record = self._records[app]
        rows = {worker: row for (worker, of_app), row in self._active.items() if of_app == app}
        policies = {worker: current.resolver.inherited(self._lanes[worker, app].queue, "") for worker in record.streaks}
        failing = [
            worker
            for worker, policy in policies.items()
            if policy["quarantine.enabled"] and record.is_long(worker, policy)
            if worker not in rows or rows[worker].state == State.SUSPECTED
        ]
        record.note_live(live := _live_attempts(current, app) if failing else [])
        get_snapshot = cache(partial(load_cluster, current.now))

        def has_room_besides(worker: str) -> bool:
            lane = self._lanes[worker, app]
            others = [
                node for node in get_snapshot().cluster.nodes if node.name != worker and app not in node.quarantined_for
            ]
            return any(not node.unavailable and node.free.slots > 0 and node.could_run(lane) for node in others)

        findings = {name: record.judge(name, policies[name], live, partial(has_room_besides, name)) for name in failing}
        for worker, row in rows.items():
            if row.state == State.SUSPECTED and findings.get(worker, Judgement.CLEAR) == Judgement.CLEAR:
                self._end(current, row)
        for worker, finding in findings.items():
            if finding == Judgement.GUILTY or (finding != Judgement.CLEAR and worker not in rows):
                state = State.HELD if finding == Judgement.GUILTY else State.SUSPECTED
                self._quarantine(
                    current, worker, app, state, record.evidence(worker, policies[worker], live), get_snapshot
                )
            if (suspect := self._active.get((worker, app))) and suspect.state == State.SUSPECTED:
                wait = 0 if finding == Judgement.UNTESTED else quarantine.cooldown(suspect.times, policies[worker])
                self._save(current, suspect, until=suspect.held_at + timedelta(seconds=wait))

    def _quarantine(
        self,
        current: SchedulerPass,
        name: str,
        app: str,
        state: str,
        evidence: str,
        get_snapshot: Callable[[], ClusterSnapshot],
    ) -> None:
        record, lane, row = self._records[app], self._lanes[name, app], self._active.get((name, app))
        policy = current.resolver.inherited(lane.queue, "")
        if row is None:
            snapshot, held = get_snapshot(), {worker for worker, _ in self._active}
            if name not in snapshot.workers:
                del record.streaks[name]
                return
            if not quarantine.may_hold(name, lane, snapshot.cluster.nodes, held, policy):
                return
            row = Quarantine(worker=snapshot.workers[name], app=app, queue=lane.queue, began_at=current.now)
        row.state, row.held_at, row.evidence, row.times, row.probe = state, current.now, evidence, 1, None
        row.until = current.now + timedelta(seconds=quarantine.cooldown(1, policy))
        row.attempts = [{"id": run.attempt, "job": run.job} for run in record.streaks[name].latest]
        data = {"worker": name, "app": app, "evidence": row.evidence}
        notice = Notice("worker.quarantined", data, partial(Scope, [row.queue], [app]))
        current.write(row.save, *[notice] * (state == State.HELD))
        self._active[name, app] = row
        if state == State.HELD:
            logger.warning("Worker %s is quarantined for %s. %s", name, app, row.evidence)

    def _check_timers(self, current: SchedulerPass, row: Quarantine) -> None:
        policy = current.resolver.inherited(row.queue, "")
        until = row.held_at + timedelta(seconds=quarantine.cooldown(row.times, policy))
        if not policy["quarantine.enabled"]:
            self._end(current, row, "Quarantine was turned off.")
        elif row.has_probe:
            began = (
                Attempt.objects.filter(id=row.probe or 0, ended_at=None).values_list("assigned_at", flat=True).first()
            )
            if began is None:  # it was lost or stopped, which shows nothing
                state = State.PROBATION if row.state == State.PROBING else row.state
                self._save(current, row, state=state, probe=None)
            elif (current.now - began).total_seconds() >= STABLE_AFTER:
                self._end(current, row, f"Its probe has run for {format_duration(STABLE_AFTER)}.")
        elif row.state != State.SUSPECTED:
            self._save(current, row, state=State.PROBATION if until <= current.now else State.HELD, until=until)

    def _save(self, current: SchedulerPass, row: Quarantine, **fields: object) -> None:
        """Write only these fields: an operator may have ended the quarantine meanwhile."""
        if any(getattr(row, name) != value for name, value in fields.items()):
            vars(row).update(fields)
            current.write(partial(Quarantine.objects.filter(id=row.pk, ended_at=None).update, **fields))

    def _end(self, current: SchedulerPass, row: Quarantine, why: str = "") -> None:
        del self._active[row.worker.name, row.app]
        if row.state == State.SUSPECTED:  # it never was a quarantine
            current.write(row.delete)
        else:
            self._records[row.app].streaks.pop(row.worker.name, None)
            self._save(current, row, ended_at=current.now, ending=why)
            logger.info("Worker %s may run %s again. %s", row.worker.name, row.app, why)


def _live_attempts(current: SchedulerPass, app: str) -> list[LiveAttempt]:
    """Without those that are not expected to be running yet."""
    sent = Attempt.objects.filter(ended_at=None, app=app, withheld=False, stop="")
    running = sent.exclude(is_ahead=True, started_at=None).values_list("worker", "job", "assigned_at", "started_at")
    return [
        LiveAttempt(worker, job, assigned_at.timestamp(), (current.now - assigned_at).total_seconds(), bool(started_at))
        for worker, job, assigned_at, started_at in running
    ]
