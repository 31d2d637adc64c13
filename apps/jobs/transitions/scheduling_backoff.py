"""The record of scheduling backoff: one history entry for each job, however often it happens."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from apps.jobs.models import Event
from apps.jobs.sql import bulk
from apps.jobs.transitions.unit_of_work import UnitOfWork
from controlplane.core.parsing.units import format_count, format_duration

KIND = "scheduling_backoff"


@dataclass(frozen=True, slots=True)
class SetAside:
    until: datetime | None
    began: bool = False
    interval: float = 0
    why: str = ""


def set_aside(changes: UnitOfWork, news: Mapping[int, SetAside]) -> None:
    jobs = [job for job in changes.jobs.values() if not job.is_finished]
    for job in jobs:
        job.set_aside_until = news[job.pk].until
    bulk.update(jobs, ["set_aside_until"])

    begun = [job for job in jobs if news[job.pk].began]
    entries = {event.job_id: event for event in Event.objects.filter(job__in=begun, kind=KIND)}
    for job in begun:
        entry, latest = entries.get(job.pk), news[job.pk]
        count = entry.data["count"] + 1 if entry else 1
        message = f"Set aside {format_count(count, 'time')}, for {format_duration(latest.interval)}. {latest.why}"
        data = {"count": count, "interval": latest.interval, "last_at": changes.now.isoformat().replace("+00:00", "Z")}
        if entry:
            entry.message, entry.data = message, data
        else:
            changes.note(job, KIND, message, **data)
    bulk.update(entries.values(), ["message", "data"])
