"""One query that says which steps of a scheduler pass have anything to do, so that the rest can be skipped."""

from datetime import datetime, timedelta
from typing import Annotated, NamedTuple, get_args, get_type_hints

from django.conf import settings

from apps.jobs.models import UNFINISHED
from apps.jobs.sql import rows
from apps.jobs.sql.statements import fetch

_LIVE = "jobs_attempt WHERE ended_at IS NULL"
_UNSETTLED = "jobs_job WHERE is_unsettled AND ended_at IS NOT NULL AND NOT is_stopping"
_ONLINE = "workers_worker WHERE presence = 'online'"
# An attempt that runs goes on past its message's expiry.
_NEXT_EXPIRY = """(
    SELECT expires_at FROM jobs_taskmessage message
    WHERE expires_at IS NOT NULL
        AND (SELECT 1 FROM jobs_attempt WHERE job_id = message.job_id AND ended_at IS NULL LIMIT 1) IS NULL
    ORDER BY expires_at LIMIT 1
)"""


def _any(source: str) -> str:
    return f"(SELECT 1 FROM {source} LIMIT 1) IS NOT NULL"


class PendingWork(NamedTuple):
    """Each field's expression repeats the condition of a partial index, or reads a small table."""

    next_timer: Annotated[datetime | None, "(SELECT min(wake_at) FROM jobs_task WHERE wake_at IS NOT NULL)"]
    next_expiry: Annotated[datetime | None, _NEXT_EXPIRY]
    last_recount: Annotated[int | None, "(SELECT max(id) FROM jobs_recount)"]
    revisions: Annotated[bool, _any("policies_revision WHERE NOT applied")]
    overdue_jobs: Annotated[bool, _any("jobs_job WHERE deadline_at <= %(now)s ORDER BY deadline_at")]
    schedules: Annotated[bool, _any("schedules_schedule WHERE next_at <= %(now)s")]
    dependencies: Annotated[bool, _any("jobs_dependency WHERE unheeded ORDER BY id")]
    run_notices: Annotated[bool, _any("jobs_runnotice ORDER BY id")]
    due_steps: Annotated[bool, _any("workflows_step WHERE due_at <= %(now)s ORDER BY due_at")]
    steps_without_room: Annotated[bool, _any("workflows_step WHERE full_queue > '' ORDER BY full_queue, id")]
    key_notices: Annotated[bool, _any("jobs_keynotice ORDER BY id")]
    deferred_work: Annotated[bool, _any("jobs_job WHERE has_deferred_work ORDER BY id")]
    due_tasks: Annotated[bool, _any("jobs_task WHERE lane IS NOT NULL ORDER BY parked, lane")]
    unfinished_jobs: Annotated[bool, _any(f"jobs_job WHERE state IN {tuple(map(str, UNFINISHED))} ORDER BY state")]
    stops: Annotated[bool, _any(f"{_LIVE} AND stop <> ''")]
    orphans: Annotated[bool, _any(f"{_LIVE} AND incarnation NOT IN (SELECT incarnation FROM {_ONLINE})")]
    silent_workers: Annotated[bool, _any(f"{_ONLINE} AND (seen_at <= %(cutoff)s OR deaf_since <= %(cutoff)s)")]
    drain_deadlines: Annotated[bool, _any("workers_worker WHERE drain_deadline <= %(now)s")]
    quarantines: Annotated[bool, _any("workers_quarantine WHERE ended_at IS NULL")]
    breakers: Annotated[bool, _any("queues_breaker")]
    failures_without_cause: Annotated[bool, _any("jobs_attempt WHERE needs_cause ORDER BY id")]
    unsettled_jobs: Annotated[bool, _any(f"{_UNSETTLED} ORDER BY settler, id")]
    jobs_without_settler: Annotated[bool, _any(f"{_UNSETTLED} AND settler = '' ORDER BY settler, id")]
    bulk_actions: Annotated[bool, _any("jobs_bulkaction WHERE finished_at IS NULL")]
    notifications: Annotated[bool, _any("webhooks_webhook")]
    pending_events: Annotated[bool, _any("webhooks_pendingevent WHERE due_at <= %(now)s ORDER BY due_at")]
    due_counts: Annotated[bool, _any("webhooks_messagegroup WHERE until <= %(now)s ORDER BY until")]


_QUERY = "SELECT " + ", ".join(get_args(hint)[1] for hint in get_type_hints(PendingWork, include_extras=True).values())


def read_pending_work(now: datetime) -> PendingWork:
    cutoff = now - timedelta(seconds=settings.WORKER_TIMEOUT)
    [(timer, expiry, recount, *flags)] = fetch(_QUERY, {"now": now, "cutoff": cutoff})
    return PendingWork(
        timer and rows.to_datetime(timer), expiry and rows.to_datetime(expiry), recount, *map(bool, flags)
    )


def has_unapplied_revisions() -> bool:
    return bool(fetch("SELECT 1 FROM policies_revision WHERE NOT applied LIMIT 1", ()))
