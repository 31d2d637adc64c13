"""Starts due tasks on workers."""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from itertools import chain

import msgspec

from apps.jobs.models import Attempt
from apps.jobs.queries.cluster import ClusterSnapshot, Windows, load_cluster, with_occupants
from apps.jobs.sql import bulk
from apps.jobs.sql.pending_work import has_unapplied_revisions
from apps.jobs.transitions.start import assign, mark_probes
from apps.jobs.transitions.unit_of_work import UnitOfWork
from apps.policies.queries import PolicyResolver
from apps.scheduler import expiry, groups
from apps.scheduler.assignments import assignments_for
from apps.scheduler.lookahead import LookaheadController
from apps.scheduler.parking import LaneParking
from apps.scheduler.probes import Probe, due_probes
from apps.scheduler.scheduler_pass import SchedulerPass
from apps.scheduler.scheduling_backoff import UnplaceableJobBackoff
from controlplane.core.parsing import names
from controlplane.core.scheduling.app_rates import AppRates
from controlplane.core.scheduling.planner import LaneTasks, Placement, Plan, plan
from controlplane.core.scheduling.shares import ShareBalances
from controlplane.wire.messages import Assignment

_BATCH = 500


class Dispatcher:
    """Reads the workers and due tasks, runs the planner, commits the new attempts, and only then sends them."""

    def __init__(self) -> None:
        self.scheduling_backoff = UnplaceableJobBackoff()
        self.queued_seconds, self._is_idle = 0.0, False
        self.is_stuck = False  # tasks are due, and the last pass started none
        self.has_started = False  # the last pass started some
        self.next_turn_in: float | None = None  # seconds until a rate limit of an app lets a task start
        self._parking, self._lookahead = LaneParking(), LookaheadController()
        self._balances = ShareBalances()
        self._windows: Windows = {}
        self._app_rates = AppRates()

    def dispatch(self, current: SchedulerPass) -> datetime | None:
        """Start what can start. Returns when a rate limit next lets something through."""
        self._lookahead.record_durations(current)
        self.has_started = False
        self.queued_seconds, self.is_stuck, self.next_turn_in, room = 0, False, None, _BATCH
        if self._is_idle and not (current.pending.due_tasks or current.ended):
            return None
        snapshot = load_cluster(current.now, self._windows, self._app_rates, current.resolver)
        # Not kept until the starts are counted: after an error in between, the database is asked again.
        self._windows, self._app_rates = {}, AppRates()
        lines = self._parking.read_lanes(current, snapshot.cluster, lambda: min(room, _BATCH))
        lines = _without(lines, current.skipped_jobs) if current.skipped_jobs else lines
        # One pass with nothing due has cleared the holds and the misses, so the next ones can be skipped.
        self._is_idle = not (lines or snapshot.has_withheld or snapshot.ahead)
        self._lookahead.recall(current, snapshot, lines)
        now = current.now.timestamp()
        cluster = with_occupants(snapshot.cluster) if any(line.lane.company for line in lines) else snapshot.cluster
        widened = self._lookahead.add_extra_slots(current, cluster, lines, snapshot.limited)
        room = sum(max(0, node.free.slots) for node in widened.nodes if not node.unavailable)
        if probe := next(due_probes(current, snapshot, lines), None):
            self._count_starts(self._start(current, [probe.placement], snapshot, probe), snapshot, now)
            current.has_more_work = True  # the next pass plans with the room that is left
            return None
        planned = plan(lines, widened, self._balances, now, _BATCH)
        self._balances = planned.accounts

        placements = self._lookahead.mark_ahead(planned.placements, cluster)
        started = self._start(current, placements, snapshot)
        self._lookahead.record_sent(started)
        self.has_started = bool(started)
        self.queued_seconds, self.is_stuck = self._lookahead.queued_seconds(started), bool(lines) and not started
        self._count_starts(started, snapshot, now, planned.held_back)
        current.has_more_work |= len(started) >= _BATCH or len(started) < sum(not p.is_ahead for p in placements)
        current.has_more_work |= bool(started) and self._parking.has_more_after(placements)
        # An array's next task may have a launch delay, whose timer the next pass finds.
        current.has_more_work |= any(
            a.job.behaviour.makes_tasks_lazily and current.resolver.for_job(a.job)["launch.delay"] for a in started
        )

        self._save_holds(current, planned, snapshot)
        current.publisher.publish()  # new work first: nothing below may delay its start
        self.scheduling_backoff.update(
            current, self._parking.unparked(planned.unplaceable), planned.missed, snapshot.cluster
        )
        self._parking.park(current, planned.unplaceable)
        groups.leave_lost_hosts(current, planned.unplaceable, snapshot.cluster.nodes)
        if snapshot.has_withheld:
            groups.send_withheld(current)
        openings = [opening for window in self._windows.values() if (opening := window.opens_at(now))]
        if turn := self._app_rates.opens_at():
            openings.append(turn)
            self.next_turn_in = turn - now
        return datetime.fromtimestamp(min(openings), UTC) if openings and current.pending.due_tasks else None

    def _count_starts(
        self, started: Sequence[Attempt], snapshot: ClusterSnapshot, now: float, held_back: Collection[str] = ()
    ) -> None:
        for queue, count in Counter(attempt.queue for attempt in started).items():
            for level in snapshot.windows.keys() & names.lineage(queue):
                snapshot.windows[level].add([(now, count)])
        if rates := snapshot.cluster.app_rates:
            rates.record(Counter(attempt.app for attempt in started), held_back)
        self._windows, self._app_rates = snapshot.windows, rates

    def _start(
        self, current: SchedulerPass, placements: list[Placement], snapshot: ClusterSnapshot, probe: Probe | None = None
    ) -> list[Attempt]:
        def write(changes: UnitOfWork, batch: Sequence[Placement]) -> list[tuple[Attempt, Assignment]]:
            attempts = assign(changes, batch, snapshot.workers)
            if probe and attempts:
                mark_probes(changes, attempts, probe.of_what)
                probe.record(attempts)
            return list(zip(attempts, assignments_for(attempts), strict=True))

        if placements and _have_sandbox_rules_changed(current):
            current.has_more_work = True
            return []
        started, placements = [], expiry.without_expiring(current, placements)
        for _, assigned in current.change_jobs(placements, lambda placement: placement.candidate.job, write):
            for attempt, assignment in assigned:
                if not attempt.withheld:
                    current.publisher.orders_for(attempt.worker, attempt.incarnation).assignments.append(assignment)
                started.append(attempt)
        current.assigned += started
        return started

    def _save_holds(self, current: SchedulerPass, planned: Plan, snapshot: ClusterSnapshot) -> None:
        changed = []
        for node in snapshot.cluster.nodes:
            if node.hold != planned.holds.get(node.name):
                changed.append(worker := snapshot.workers[node.name])
                worker.hold = msgspec.to_builtins(planned.holds.get(node.name))
        current.writer.commit(changed, lambda batch: bulk.update(batch, ["hold"]), lambda _: None, current.now)


def _have_sandbox_rules_changed(current: SchedulerPass) -> bool:
    """An edit is noticed at the start of a pass. A job that was submitted right after one must not get ahead of it."""
    return has_unapplied_revisions() and PolicyResolver().sandbox_rules != current.resolver.sandbox_rules


def _without(lines: Sequence[LaneTasks], jobs: Collection[int]) -> list[LaneTasks]:
    """The lines without the tasks of these jobs."""
    kept = []
    for line in lines:
        tasks = (task for task in chain([line.first], line.rest) if task.job not in jobs)
        if line.lane.job not in jobs and (first := next(tasks, None)):
            kept.append(LaneTasks(line.lane, first, tasks))
    return kept
