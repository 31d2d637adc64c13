"""The row locks with which the scheduler's transactions begin. SQLite needs none: it has one writer at a time."""

from collections.abc import Collection

from apps.common.database import on_postgresql
from apps.jobs.models import Job
from apps.jobs.sql import rows
from apps.jobs.sql.statements import fetch

_HOUSEKEEPING = int.from_bytes(b"mulligan")


def lock_jobs(ids: Collection[int], skip_locked: bool) -> list[Job]:
    """In the order of their ids, so that two transactions cannot deadlock."""
    return rows.by_id(Job, ids, f"FOR NO KEY UPDATE {'SKIP LOCKED' * skip_locked}" if on_postgresql() else "")


def lock_lease(row: int, epoch: int, idle_timeout: float, for_housekeeper: bool = False) -> bool:
    """Returns whether the lease still has this epoch. `idle_timeout` limits the rest of the transaction.

    Housekeepers take turns at a lock of their own, so that the leader never waits for one.
    """
    held = "FROM scheduler_lease WHERE id = %s AND epoch = %s"
    if not on_postgresql():
        return bool(fetch(f"SELECT 1 {held}", [row, epoch]))
    # A leader that freezes here would keep its successor waiting for ever, so the server cuts it off.
    setting = "set_config('idle_in_transaction_session_timeout', %s, true)"
    # Else the planner scans tables that have grown faster than they are analysed.
    setting += ", set_config('random_page_cost', '1', true), set_config('cpu_tuple_cost', '0.1', true)"
    timeout = f"{idle_timeout * 1000:.0f}"
    if for_housekeeper:  # the epoch is read afterwards, since the wait may be long
        fetch(f"SELECT {setting}, pg_advisory_xact_lock({_HOUSEKEEPING})", [timeout])
        return bool(fetch(f"SELECT 1 {held}", [row, epoch]))
    return bool(fetch(f"SELECT {setting} {held} FOR UPDATE", [timeout, row, epoch]))
