"""Which duties have anything to do. One query answers for all, so a pass with little to do costs little."""

from datetime import datetime, timedelta
from typing import NamedTuple

from django.conf import settings

from apps.common import rows

_LIVE = "jobs_attempt WHERE ended_at IS NULL"
_ONLINE = "workers_worker WHERE presence = 'online'"
# Each repeats the condition of a partial index, or reads a small table.
_SOURCES = {
    "revisions": "policies_revision WHERE NOT applied",
    "overdue_jobs": "jobs_job WHERE deadline_at <= %(now)s ORDER BY deadline_at",
    "schedules": "schedules_schedule WHERE next_at <= %(now)s",
    "dependencies": "jobs_dependency WHERE unheeded ORDER BY id",
    "due_tasks": "jobs_task WHERE lane IS NOT NULL ORDER BY parked, lane",
    "unfinished_jobs": "jobs_job WHERE state IN ('pending', 'running', 'backoff') ORDER BY state",
    "stops": f"{_LIVE} AND stop <> ''",
    "orphans": f"{_LIVE} AND incarnation NOT IN (SELECT incarnation FROM {_ONLINE})",
    "silent_workers": f"{_ONLINE} AND (seen_at <= %(cutoff)s OR deaf_since <= %(cutoff)s)",
    "drain_deadlines": "workers_worker WHERE drain_deadline <= %(now)s",
    "quarantines": "workers_quarantine WHERE ended_at IS NULL",
    "breakers": "queues_breaker",
    "unsorted_failures": "jobs_attempt WHERE needs_cause ORDER BY id",
    "bulk_actions": "jobs_bulkaction WHERE finished_at IS NULL",
}
_QUERY = "SELECT (SELECT min(wake_at) FROM jobs_task WHERE wake_at IS NOT NULL), " + ", ".join(
    f"(SELECT 1 FROM {source} LIMIT 1) IS NOT NULL" for source in _SOURCES.values()
)


class Agenda(NamedTuple):
    next_timer: datetime | None
    revisions: bool
    overdue_jobs: bool
    schedules: bool
    dependencies: bool
    due_tasks: bool
    unfinished_jobs: bool
    stops: bool
    orphans: bool
    silent_workers: bool
    drain_deadlines: bool
    quarantines: bool
    breakers: bool
    unsorted_failures: bool
    bulk_actions: bool


def read_agenda(now: datetime) -> Agenda:
    [(timer, *flags)] = rows.fetch(_QUERY, {"now": now, "cutoff": now - timedelta(seconds=settings.WORKER_TIMEOUT)})
    return Agenda(timer and rows.moment(timer), **dict(zip(_SOURCES, map(bool, flags), strict=True)))
