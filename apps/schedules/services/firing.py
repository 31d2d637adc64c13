"""Submitting the jobs of a schedule that has come due."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from datetime import datetime

from django.db import transaction
from django.db.models import Q, QuerySet

from apps.accounts.permissions import SYSTEM
from apps.jobs.models import UNFINISHED, Dependency, Job
from apps.jobs.services.admission import admit
from apps.jobs.services.reader import SubmissionReader
from apps.jobs.transitions import control
from apps.jobs.transitions.create import Draft, create
from apps.jobs.transitions.unit_of_work import unit_of_work
from apps.policies.queries import PolicyResolver
from apps.queues.models import Queue
from apps.schedules.models import Schedule
from controlplane.core.cron import times
from controlplane.core.parsing import names
from controlplane.core.parsing.errors import Conflict, Invalid

Overlap = Schedule.Overlap


class Firing:
    """The times that were due when the schedule was read. First `check_job`, then `fire_next` for each of them."""

    def __init__(self, schedule: Schedule, now: datetime) -> None:
        assert schedule.next_at
        due = times.to_fire(schedule.cron, schedule.timezone, schedule.next_at, now)
        self.times = due if schedule.overlap == Overlap.ALLOW else due[-1:]
        self._schedule, self._read_at = schedule, now
        self._missed_from = schedule.next_at if self.times[0] > schedule.next_at else None
        self._checked: Draft | Invalid

    def check_job(self) -> Iterator[None]:
        """Against its app as that is now. It pauses after each slice of items, since there may be very many."""
        try:
            # Whoever saved the schedule was checked then.
            self._checked = yield from SubmissionReader(SYSTEM).job_in_slices(self._schedule.job)
        except Invalid as refusal:
            self._checked = refusal

    def fire_next(self, now: datetime, resolver: PolicyResolver) -> None:
        """Call it in a transaction: the job and the next due time are committed together, so none fires twice."""
        schedule, at = self._schedule, self.times.pop(0)
        stored = Schedule.objects.filter(name=schedule.name, next_at=schedule.next_at)
        if not (stored.select_for_update(skip_locked=True).values_list("name") and self._lock_the_rest()):
            self.times = []  # someone has changed it, or holds what it needs; if it is still due, it is read again
            return
        try:
            note, is_failing = self._submit(at, now, resolver), False
        except (Invalid, Conflict) as refusal:
            note, is_failing = f"Its job was refused. {refusal}", True
        if self._missed_from:
            note += f" Earlier times, from {self._missed_from:%Y-%m-%d %H:%M:%S} UTC on, were missed."
        schedule.next_at = next(iter(self.times), None) or times.after(schedule.cron, schedule.timezone, self._read_at)
        stored.update(
            next_at=schedule.next_at, last_at=at, last_job=schedule.last_job, last_note=note, is_failing=is_failing
        )

    def _earlier_jobs(self) -> QuerySet[Job]:
        """Those that the new one must not overlap."""
        schedule = self._schedule
        is_busy = Q(id=schedule.last_job or 0, state__in=UNFINISHED) | Q(schedule=schedule.name, is_stopping=True)
        return Job.objects.none() if schedule.overlap == Overlap.ALLOW else Job.objects.filter(is_busy).order_by("id")

    def _lock_the_rest(self) -> bool:
        """Without waiting, since a bulk submission may hold these rows for seconds."""
        levels = () if isinstance(self._checked, Invalid) else names.lineage(self._checked.job.queue)
        needed = (self._earlier_jobs(), Queue.objects.filter(name__in=levels, max_pending__isnull=False))
        return all(len(found.select_for_update(skip_locked=True, no_key=True)) == found.count() for found in needed)

    @transaction.atomic
    def _submit(self, at: datetime, now: datetime, resolver: PolicyResolver) -> str:
        schedule, earlier = self._schedule, list(self._earlier_jobs())
        if earlier and schedule.overlap == Overlap.SKIP:
            return (
                f"Skipped: job {earlier[-1].pk} was {'still stopping' if earlier[-1].is_stopping else 'not finished'}."
            )
        if isinstance(self._checked, Invalid):
            raise self._checked
        with unit_of_work([job.pk for job in earlier], now) as changes:
            for job in changes.jobs.values():
                if not job.is_finished:
                    control.cancel(changes, job, f"schedule {schedule}")
        stopping = [Dependency(parent=job, on=Dependency.On.ANY) for job in changes.jobs.values() if job.is_stopping]

        job = copy(self._checked.job)
        job.owner, job.schedule, job.scheduled_at, job.name = None, schedule.name, at, job.name or schedule.name
        admit([job.queue])
        create([replace(self._checked, job=job, dependencies=stopping, tasks=[])], now, resolver)
        schedule.last_job = job.pk
        return f"Submitted job {job.pk}{f' in place of job {earlier[-1].pk}' if earlier else ''}."
