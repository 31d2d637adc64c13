"""Records workers' heartbeats, and makes what each worker holds agree with the database."""

import logging
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Max

from apps.jobs.models import Attempt
from apps.jobs.sql import bulk
from apps.jobs.sql.attempts import live_on
from apps.scheduler import assignments, groups
from apps.scheduler.losses import end_unreported
from apps.scheduler.scheduler_pass import SchedulerPass
from apps.workers.models import Worker
from controlplane.core.outcomes import Outcome
from controlplane.core.parsing import names
from controlplane.core.parsing.values import storable
from controlplane.wire.messages import Ack, Heartbeat, Update

logger = logging.getLogger(__name__)

_FIELDS = (
    *("incarnation", "release", "offer", "presence", "started_at", "last_beat", "seen_at", "deaf_since"),
    *("short_of_disk", "log_backlog", "shutting_down", "last_assignment", "hold"),
)


class WorkerRegistry:
    """Registers workers from their heartbeats, refuses a duplicate name, and resends the attempts that one lacks."""

    def __init__(self) -> None:
        self._rivals_since: dict[str, datetime] = {}

    def request_heartbeats(self, current: SchedulerPass) -> None:
        """Ask every online worker for a heartbeat, since those sent while no scheduler listened may be lost."""
        for worker in Worker.objects.filter(presence=Worker.Presence.ONLINE):
            current.publisher.orders_for(worker.name, worker.incarnation).roll_call = True

    def record_heartbeats(self, current: SchedulerPass, updates: Sequence[Update]) -> None:
        beating = [update for update in updates if update.heartbeat]
        committed = current.writer.commit(
            beating, lambda batch: self._record(current, batch), lambda _: None, current.now
        )
        accepted = {worker: beat for _, heard in committed for worker, beat in heard.items()}
        live: dict[str, list[Attempt]] = {worker.incarnation: [] for worker in accepted}
        for attempt in live_on(live):
            live[attempt.incarnation].append(attempt)
        lacking: list[Attempt] = []
        for worker, heartbeat in accepted.items():
            if heartbeat.leaving:
                current.publisher.retire(worker.name, worker.incarnation)
            else:
                lacking += _reconcile(current, worker, heartbeat, live[worker.incarnation])
        assignments.send(current, lacking)

    def _record(self, current: SchedulerPass, updates: Sequence[Update]) -> dict[Worker, Heartbeat]:
        workers = Worker.objects.in_bulk({update.worker for update in updates}, field_name="name")
        accepted = {}
        for update in updates:
            heartbeat = update.heartbeat
            assert heartbeat
            if update.worker not in workers:
                workers[update.worker] = Worker(name=names.worker(update.worker), seen_at=current.now)
            worker = workers[update.worker]
            if worker.incarnation != update.incarnation and self._may_take_name(current, worker, update, heartbeat):
                _register(current, worker, update.incarnation, heartbeat)
            if worker.incarnation == update.incarnation and heartbeat.beat > worker.last_beat:
                _apply_heartbeat(worker, heartbeat, current.now)
                accepted[worker] = heartbeat
        bulk.update(accepted, _FIELDS)
        return accepted

    def _may_take_name(self, current: SchedulerPass, holder: Worker, update: Update, heartbeat: Heartbeat) -> bool:
        """A newcomer waits until the name's holder is lost, or proves to be alive by speaking again."""
        if not holder.pk or holder.incarnation in heartbeat.replaces:
            return True
        if holder.presence != Worker.Presence.ONLINE:
            return not heartbeat.leaving
        forget_before = current.now - timedelta(seconds=10 * settings.WORKER_TIMEOUT)
        self._rivals_since = {rival: at for rival, at in self._rivals_since.items() if at > forget_before}
        if update.incarnation not in self._rivals_since:
            logger.info("A new worker waits for the name %s, until the one that has it counts as lost.", holder.name)
        # The margin covers a heartbeat that the holder sent just before it died.
        if holder.seen_at > self._rivals_since.setdefault(update.incarnation, current.now) + timedelta(seconds=1):
            current.publisher.orders_for(update.worker, update.incarnation).refusal = (
                f"A worker named {holder.name} is already running on {holder.offer['host']}. "
                "Give this one another --name."
            )
        else:
            current.publisher.orders_for(holder.name, holder.incarnation).roll_call = True
        return False


def _register(current: SchedulerPass, worker: Worker, incarnation: str, heartbeat: Heartbeat) -> None:
    if worker.pk:
        current.publisher.retire(worker.name, worker.incarnation)
    else:  # it may have been removed while it was lost, and not have seen the last numbers that it was given
        given = Attempt.objects.filter(incarnation=incarnation).aggregate(last=Max("assignment"))
        worker.last_assignment = given["last"] or 0
    worker.incarnation, worker.release = incarnation, heartbeat.release
    worker.set_offer(heartbeat.offer)
    worker.presence, worker.started_at = Worker.Presence.ONLINE, current.now
    worker.last_beat, worker.deaf_since, worker.hold = 0, None, None
    worker.save(update_fields=_FIELDS if worker.pk else None)
    logger.info("Worker %s has joined from %s.", worker.name, heartbeat.offer.host)


def _apply_heartbeat(worker: Worker, heartbeat: Heartbeat, now: datetime) -> None:
    was_long_silent = now - worker.seen_at > timedelta(seconds=settings.WORKER_TIMEOUT / 2)
    if heartbeat.in_touch:
        worker.deaf_since = None
    elif worker.deaf_since is None or (was_long_silent and worker.presence == Worker.Presence.ONLINE):
        worker.deaf_since = now
    if heartbeat.offer.tasks is not None:  # its project may have been imported again
        worker.set_offer(heartbeat.offer)
    worker.last_beat, worker.seen_at, worker.log_backlog = heartbeat.beat, now, heartbeat.log_backlog
    worker.shutting_down, worker.short_of_disk = heartbeat.draining, storable(heartbeat.short_of_disk)
    # Higher only if the database was restored from a backup; a number must still never be used twice.
    worker.last_assignment = max(worker.last_assignment, heartbeat.highest)
    if heartbeat.leaving:
        worker.presence, worker.hold = Worker.Presence.OFFLINE, None
        logger.info("Worker %s has left.", worker.name)
    elif worker.presence == Worker.Presence.LOST and heartbeat.in_touch:
        worker.presence = Worker.Presence.ONLINE
        logger.info("Worker %s is back.", worker.name)


def _reconcile(current: SchedulerPass, worker: Worker, heartbeat: Heartbeat, live: list[Attempt]) -> list[Attempt]:
    """Returns what the worker lacks. The ack's list makes it stop whatever else it holds."""
    holds, expected = set(heartbeat.holds), set(heartbeat.expected)
    absent = [attempt for attempt in live if attempt.assignment not in holds]
    forgotten = [a for a in absent if a.assignment <= heartbeat.watermark and a.assignment not in expected]
    end_unreported(current, forgotten, Outcome.LOST, "The worker no longer knows of it.")

    orders = current.publisher.orders_for(worker.name, worker.incarnation)
    numbers = [attempt.assignment for attempt in live if attempt not in forgotten]
    orders.ack = Ack(heartbeat.beat, worker.last_assignment, numbers, settings.WORKER_TIMEOUT)
    orders.stops += [attempt.assignment for attempt in live if attempt.stop]
    groups.send_status(current, live)
    # On a busy worker some of what is sent ahead is always on its way. It gets until the next heartbeat.
    on_its_way = [a for a in absent if a.is_ahead and a.assignment > heartbeat.watermark]
    unsent = {*forgotten, *on_its_way}
    return [a for a in absent if not (a in unsent or a.stop or a.withheld)]
