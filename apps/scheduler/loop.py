"""One pass of the scheduler: the order of its steps."""

import logging
import time
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.conf import settings

from apps.scheduler import bulk_actions, expiry, health, keys, losses, reports, requests, schedules, timers
from apps.scheduler.batch_writer import BatchWriter
from apps.scheduler.breakers import BreakerMonitor
from apps.scheduler.dispatch import Dispatcher
from apps.scheduler.heartbeats import WorkerRegistry
from apps.scheduler.housekeeping import InlineHousekeeping, PassFacts, RemoteHousekeeping
from apps.scheduler.incremental import IncrementalRunner
from apps.scheduler.leadership import LeaderElection
from apps.scheduler.projects import ProjectRequests
from apps.scheduler.publisher import Publisher
from apps.scheduler.quarantines import QuarantineMonitor
from apps.scheduler.revisions import PolicyWatcher
from apps.scheduler.scheduler_pass import SchedulerPass
from apps.scheduler.settlements import SettlementSender
from apps.scheduler.stops import StopNotifier, enforce_drain_deadlines
from apps.scheduler.transit import TransitTimes
from apps.scheduler.workflows import RunAdvancer
from controlplane.wire import messages
from controlplane.wire.channel import Channel, Inbox
from controlplane.wire.messages import Envelope, LogMessage, Update

logger = logging.getLogger(__name__)

_LONGEST_TICK = 0.5
_LOCKS_TRIED_EVERY = timedelta(milliseconds=50)


class Scheduler:
    """Runs passes for one term as leader, and owns the objects that keep state between passes.

    That state may be lost at any time, since each term starts with a new Scheduler. Steps are given `upkeep` when
    periodic checks are due too: once a tick, after a wake-up, and while Redis is away.
    """

    def __init__(self, leadership: LeaderElection, publisher: Publisher, housekeeper_at: Channel | None = None) -> None:
        """`housekeeper_at` leads to the housekeeper, if that is a process of its own."""
        self.dispatcher = Dispatcher()
        self._publisher, self._sweeper = publisher, health.JobLimitSweeper()
        self._quarantines, self._breakers = QuarantineMonitor(), BreakerMonitor()
        self._writer, self._workers, self._revisions, self._stops = (
            BatchWriter(leadership),
            WorkerRegistry(),
            PolicyWatcher(),
            StopNotifier(),
        )
        self._incremental, self._projects = IncrementalRunner(), ProjectRequests()
        self._settlements, self._runs = SettlementSender(), RunAdvancer()
        self.housekeeping = RemoteHousekeeping(housekeeper_at) if housekeeper_at else InlineHousekeeping()
        self._transit = TransitTimes()
        self._locked: set[int] = set()
        self._held_reports: list[Update] = []
        self._listening_since: datetime | None = None
        self._heard_at: datetime | None = None
        self._ticked_at: datetime | None = None

    def run_once(self, now: datetime, inbox: Inbox | None) -> datetime | None:
        """One pass; `inbox` is None while Redis is away. Returns when something next falls due."""
        began = time.perf_counter()
        current = SchedulerPass(now, self._revisions.resolver, self._writer, self._publisher, was_locked=self._locked)
        self._revisions.detect_edits(current)
        is_tick = self._ticked_at is None or abs(now - self._ticked_at) >= tick()
        upkeep = is_tick or inbox is None or inbox.woken
        if is_tick:
            self._ticked_at = now
        if inbox is None:
            self._listening_since = None
        else:
            self._process_inbox(current, inbox, upkeep)
        self._quarantines.update(current, upkeep)
        self._breakers.update(current, upkeep)
        self._revisions.apply_edits(current)
        if upkeep:
            health.end_overdue(current)
            schedules.fire_due(current, self._incremental)
        timers.continue_deferred_work(current)
        timers.resolve_dependencies(current)
        self._runs.advance(current)
        wanted = [expiry.end_expired(current), timers.wake_tasks(current)]
        if keys.hand_over_keys(current):
            wanted.append(current.pending.next_timer)  # a launch delay may have begun
        if inbox is not None:
            if upkeep:
                enforce_drain_deadlines(current)
            wanted.append(self.dispatcher.dispatch(current))
            self._publisher.publish()
        self._incremental.run_steps(current)
        if upkeep:
            self._sweeper.sweep(current)
        if inbox is not None:
            if upkeep or current.concerns_workers:
                self._stops.notify(current)
            self._settlements.send(current, upkeep)
            self._publisher.publish()
        bulk_actions.advance(current)
        facts = PassFacts(is_tick, upkeep, has_started=self.dispatcher.has_started, has_redis=inbox is not None)
        self.housekeeping.follow(current, facts)
        self.housekeeping.note_pass(time.perf_counter() - began)
        self._locked = current.locked
        if self._writer.overwhelmed_at == now:
            return None  # to try again at once would only fill the log
        if current.locked or current.was_locked:
            return now + _LOCKS_TRIED_EVERY
        return now if current.has_more_work else min(filter(None, wanted), default=None)

    def _process_inbox(self, current: SchedulerPass, inbox: Inbox, upkeep: bool) -> None:
        # A long gap means that this process was frozen or stalled, or that its clock has jumped.
        gap = abs(current.now - (self._heard_at or current.now)).total_seconds()
        if self._listening_since is None or gap > settings.WORKER_TIMEOUT / 2:
            self._listening_since = current.now
            self._workers.request_heartbeats(current)
        self._heard_at = current.now

        self._transit.add_to_ages(updates := decode(inbox.updates, Update), current.now)
        reports.record_logs(current, decode(inbox.logs, LogMessage))
        self._held_reports = reports.record_reports(current, [*self._held_reports, *updates])
        requests.answer_requests(current, updates, self._incremental)
        self._settlements.record_settled(current, updates)
        self._workers.record_heartbeats(current, updates)
        self._projects.answer(current, updates)
        current.has_more_work |= inbox.more_updates or inbox.more_logs
        if upkeep and not inbox.more_updates:  # a heartbeat may be among what is not read yet
            losses.mark_silent_workers_lost(current, self._listening_since)
        if upkeep or any(update.heartbeat for update in updates):
            losses.end_orphans(current, self._listening_since)


def tick() -> timedelta:
    """The longest time between two passes."""
    return timedelta(seconds=min(_LONGEST_TICK, settings.WORKER_TIMEOUT / 12))


def decode(payloads: Sequence[bytes], kind: type[Envelope]) -> list[Envelope]:
    decoded = []
    for payload in payloads:
        try:
            decoded.append(messages.decode(payload, kind))
        except messages.Unreadable as error:
            logger.warning("%s", error)
    return decoded
