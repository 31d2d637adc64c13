"""Stores what Celery tasks leave for their next attempt, or for their settlement."""

from collections.abc import Sequence

from django.db import connection

from apps.jobs.models import TaskMessage


def write(ends: Sequence[tuple[str, bytes | None, int]]) -> None:
    """Each is an error, the envelope to run next if that has changed, and the job's id."""
    if ends:
        changes = "error = %s, retry_envelope = COALESCE(%s, retry_envelope)"
        with connection.cursor() as cursor:
            cursor.executemany(f"UPDATE {TaskMessage._meta.db_table} SET {changes} WHERE job_id = %s", ends)
