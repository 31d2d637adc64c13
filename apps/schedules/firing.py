"""Submitting the jobs of a schedule that has come due."""

from datetime import datetime

from django.db import transaction

from apps.jobs import submission
from apps.jobs.models import UNFINISHED, Job
from apps.jobs.transitions import control
from apps.jobs.transitions.changes import changing
from apps.schedules.models import Schedule
from controlplane.core import cron
from controlplane.core.faults import Conflict, Invalid

Overlap = Schedule.Overlap


def fire(name: str, now: datetime) -> None:
    """Call it in a transaction: the jobs and the next due time are committed together, so none fires twice."""
    for schedule in Schedule.objects.select_for_update().filter(name=name, next_at__lte=now):
        assert schedule.next_at
        times = cron.to_fire(schedule.cron, schedule.timezone, schedule.next_at, now)
        times = times if schedule.overlap == Overlap.ALLOW else times[-1:]
        for at in times:
            schedule.last_at, schedule.is_failing = at, False
            try:
                schedule.last_note = _submit(schedule, at, now)
            except (Invalid, Conflict) as refusal:
                schedule.last_note, schedule.is_failing = f"Its job was refused. {refusal}", True
        if times[0] > schedule.next_at:
            schedule.last_note += f" Earlier times, from {schedule.next_at:%Y-%m-%d %H:%M:%S} UTC on, were missed."
        schedule.next_at = cron.after(schedule.cron, schedule.timezone, now)
        schedule.save()


@transaction.atomic
def _submit(schedule: Schedule, at: datetime, now: datetime) -> str:
    unfinished = Job.objects.filter(id=schedule.last_job or 0, state__in=UNFINISHED).values_list("id", flat=True)
    earlier = None if schedule.overlap == Overlap.ALLOW else unfinished.first()
    if earlier and schedule.overlap == Overlap.SKIP:
        return f"Skipped: job {earlier} was not finished."
    with changing([earlier] if earlier else [], now) as changes:
        for job in changes.jobs.values():
            if not job.is_finished:
                control.cancel(changes, job, f"schedule {schedule}")
    schedule.last_job = submission.submit_scheduled(schedule.name, at, schedule.job)
    return f"Submitted job {schedule.last_job}{f' in place of job {earlier}' if earlier else ''}."
