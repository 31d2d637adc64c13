"""What intake must know of queues, apps and revoked ids. A lone message waits for these reads, so they are prepared."""

from collections.abc import Collection
from datetime import datetime

from apps.catalog.models import App, Definition
from apps.jobs.sql import rows
from apps.jobs.sql.statements import as_texts, fetch, one_of_texts
from apps.queues.models import Queue


def queues_named(names: Collection[str]) -> list[Queue]:
    return rows.read(Queue, fetch(*rows.query(Queue, one_of_texts("name"), [as_texts(names)])))


def apps_named(names: Collection[str]) -> list[App]:
    """With their definitions."""
    apps = rows.read(App, fetch(*rows.query(App, one_of_texts("name"), [as_texts(names)])))
    definitions = {row.pk: row for row in rows.by_id(Definition, {app.definition_id for app in apps})}
    for app in apps:
        app.definition = definitions[app.definition_id]
    return apps


def revoked_among(celery_ids: Collection[str], since: datetime) -> set[tuple[str, str]]:
    """Each with its broker."""
    statement = f"SELECT broker, celery_id, created_at FROM jobs_revocation WHERE {one_of_texts('celery_id')}"
    found = fetch(statement, [as_texts(celery_ids)])
    return {(broker, celery_id) for broker, celery_id, at in found if rows.to_datetime(at) > since}
