"""Celery messages by the hundred. Their table has bytes and no id of its own, which `bulk` does not handle."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec
from django.db import DEFAULT_DB_ALIAS, connections

from apps.common.database import on_postgresql
from apps.jobs.models import UNFINISHED
from apps.jobs.sql.statements import as_texts, fetch, listed, one_of
from controlplane.core.scheduling.fleet import PROJECT_LABELS


class NewMessage(NamedTuple):
    """The columns of a TaskMessage."""

    job_id: int
    celery_id: str
    parent_id: str
    root_id: str
    digest: str
    tag: str
    args_repr: str
    kwargs_repr: str
    envelope: bytes
    is_revoked: bool
    expires_at: datetime | None
    error: str = ""


class KnownMessage(NamedTuple):
    job: int
    celery_id: str
    digest: str
    tag: str
    broker: str
    is_unfinished: bool
    is_handed_back: bool = False


def insert(messages: Sequence[NewMessage]) -> None:
    database, target = connections[DEFAULT_DB_ALIAS], f"jobs_taskmessage ({', '.join(NewMessage._fields)})"
    with database.cursor() as cursor, database.wrap_database_errors:
        if on_postgresql():
            with cursor.copy(f"COPY {target} FROM STDIN") as copy:
                for message in messages:
                    copy.write_row(message)
        else:
            adapt, blanks = database.ops.adapt_datetimefield_value, ", ".join(["%s"] * len(NewMessage._fields))
            records = [(*message[:-2], adapt(message.expires_at), message.error) for message in messages]
            cursor.executemany(f"INSERT INTO {target} VALUES ({blanks})", records)


def with_ids(celery_ids: Collection[str]) -> list[KnownMessage]:
    """Of all brokers, the oldest first."""
    if not celery_ids:
        return []
    # OFFSET keeps PostgreSQL on the index, also while its statistics say that the tables are small.
    source = (
        "json_array_elements_text(%s::json) wanted, "
        "LATERAL (SELECT * FROM jobs_taskmessage WHERE celery_id = wanted.value OFFSET 0) message, "
        "LATERAL (SELECT * FROM jobs_job WHERE id = job_id OFFSET 0) job"
        if on_postgresql()
        else "json_each(%s) wanted CROSS JOIN jobs_taskmessage ON celery_id = wanted.value "
        "CROSS JOIN jobs_job job ON job.id = job_id"
    )
    statement = (
        f"SELECT job_id, celery_id, digest, tag, job.requires, job.state, end_code FROM {source} ORDER BY job_id"
    )
    found = fetch(statement, [as_texts(set(celery_ids))])
    return [
        KnownMessage(job, celery_id, digest, tag, _broker(requires), state in UNFINISHED, code == "handed_back")
        for job, celery_id, digest, tag, requires, state, code in found
    ]


def _broker(requires: str) -> str:
    return str(msgspec.json.decode(requires)["labels"][PROJECT_LABELS["celery"]])


def latest_envelopes(job_ids: Collection[int]) -> dict[int, str]:
    """What each of these jobs runs next."""
    if not job_ids:
        return {}
    statement = f"SELECT job_id, coalesce(retry_envelope, envelope) FROM jobs_taskmessage WHERE {one_of('job_id')}"
    return {job: str(envelope, "utf-8") for job, envelope in fetch(statement, [listed(job_ids)])}
