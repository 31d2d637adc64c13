"""The attempts that the scheduler reads and writes for each report, heartbeat and failure."""

from collections.abc import Collection, Mapping

import msgspec

from apps.common.database import on_postgresql
from apps.jobs.models import Attempt
from apps.jobs.sql import bulk, rows
from apps.jobs.sql.statements import fetch, listed, one_of


def by_assignment(numbers: Mapping[str, Collection[int]]) -> list[Attempt]:
    """`numbers` holds the assignment numbers of each incarnation of a worker."""
    if not numbers:
        return []
    wanted = " OR ".join([f"(incarnation = %s AND {one_of('assignment')})"] * len(numbers))
    params = [part for incarnation, own in numbers.items() for part in (incarnation, listed(own))]
    return rows.read(Attempt, fetch(*rows.query(Attempt, wanted, params), is_uneven=True))


def live_on(incarnations: Collection[str]) -> list[Attempt]:
    if not incarnations:
        return []
    # As an expression, so that the index of live attempts is used, and not that of all that a worker ever ran.
    wanted = f"incarnation || '' IN ({', '.join(['%s'] * len(incarnations))}) AND ended_at IS NULL"
    return rows.read(Attempt, fetch(*rows.query(Attempt, wanted, list(incarnations))))


def latest_of(task_ids: Collection[int]) -> list[Attempt]:
    wanted = f"{one_of('task_id')} AND number = (SELECT attempt_count FROM jobs_task WHERE id = task_id)"
    return rows.read(Attempt, fetch(*rows.query(Attempt, wanted, [listed(task_ids)])))


def without_cause(most: int) -> list[Attempt]:
    """The oldest failed attempts that have not been given a cause yet."""
    return rows.read(Attempt, fetch(*rows.query(Attempt, f"needs_cause ORDER BY id LIMIT {most}")))


def write_progress(attempts: Collection[Attempt]) -> set[int]:
    """Returns the ids of those that were written.

    Their jobs are not locked, so waiting for a row that a request holds could deadlock. Such a row is skipped.
    """
    ids, table = [attempt.pk for attempt in attempts], Attempt._meta.db_table
    if not on_postgresql():
        bulk.update(attempts, ["progress"])
        return set(ids)
    statement = f"""
        WITH free AS MATERIALIZED (SELECT id FROM {table} WHERE {one_of("id")} FOR NO KEY UPDATE SKIP LOCKED)
        UPDATE {table} SET progress = %s::jsonb -> id::text WHERE id = ANY(ARRAY(SELECT id FROM free)) RETURNING id
    """
    by_id = msgspec.json.encode({attempt.pk: attempt.progress for attempt in attempts}).decode()
    return {written for (written,) in fetch(statement, [listed(ids), by_id])}
