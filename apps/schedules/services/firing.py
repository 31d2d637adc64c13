"""Starting the jobs or runs of a schedule that has come due."""

from collections.abc import Iterator
from datetime import datetime

from apps.jobs.services.admission import lock_queues
from apps.jobs.transitions.create import Draft
from apps.policies.queries import PolicyResolver
from apps.schedules.models import LAST_TIME, Schedule
from apps.schedules.services import notices
from apps.schedules.services.overlap import EarlierWork
from apps.schedules.services.starting import Occasion, Prepared, prepare, start
from controlplane.core.cron import times
from controlplane.core.parsing.errors import Conflict, Invalid

Overlap = Schedule.Overlap


class Firing:
    """The times that were due when the schedule was read. First `prepare`, then `fire_next` for each of them."""

    def __init__(self, schedule: Schedule, now: datetime) -> None:
        assert schedule.next_at
        due = times.to_fire(schedule.cron, schedule.timezone, schedule.next_at, now)
        self.times = due if schedule.overlap == Overlap.ALLOW else due[-1:]
        self._schedule, self._read_at = schedule, now
        self._missed_from = schedule.next_at if self.times[0] > schedule.next_at else None
        self._prepared: Prepared

    def prepare(self) -> Iterator[None]:
        self._prepared = yield from prepare(self._schedule)

    def fire_next(self, now: datetime, resolver: PolicyResolver) -> None:
        """Call it in a transaction: the work and the next due time are committed together, so none fires twice."""
        schedule, at = self._schedule, self.times.pop(0)
        stored = Schedule.objects.filter(name=schedule.name, next_at=schedule.next_at)
        if locked := stored.select_for_update(skip_locked=True).only(*LAST_TIME).first():
            schedule.take_last_time(locked)
        earlier = EarlierWork(schedule) if locked and schedule.overlap != Overlap.ALLOW else None
        is_skipped = bool(earlier) and schedule.overlap == Overlap.SKIP
        if earlier and is_skipped:
            schedule.last_note, schedule.is_failing = f"Skipped: {earlier} was {earlier.state}.", False
        elif locked and self._try_to_lock_queues() and (not earlier or earlier.try_to_lock()):
            schedule.last_note, schedule.is_failing = self._start(at, earlier, now, resolver)
        else:
            self.times = []  # someone has changed it, or holds what it needs; if it is still due, it is read again
            return
        if self._missed_from:
            schedule.last_note += f" Earlier times, from {self._missed_from:%Y-%m-%d %H:%M:%S} UTC on, were missed."
        schedule.last_at = at
        schedule.next_at = next(iter(self.times), None) or times.after(schedule.cron, schedule.timezone, self._read_at)
        schedule.save(update_fields=["next_at", *LAST_TIME])
        notices.report(schedule, now, is_skipped)

    def _try_to_lock_queues(self) -> bool:
        return not isinstance(self._prepared, Draft) or lock_queues([self._prepared.job.queue], may_wait=False)

    def _start(
        self, at: datetime, earlier: EarlierWork | None, now: datetime, resolver: PolicyResolver
    ) -> tuple[str, bool]:
        """Returns a note, and whether it was refused."""
        schedule = self._schedule
        try:
            return start(schedule, self._prepared, Occasion(at), earlier, now, resolver), False
        except (Invalid, Conflict) as refusal:
            return f"Its {'run' if schedule.workflow_id else 'job'} was refused. {refusal}", True
