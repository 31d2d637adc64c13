"""Events become rows in the transaction that makes them true, so none is lost and none is told too early."""

import uuid
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from apps.common import bulk
from apps.common.rows import select
from apps.jobs.models import Job
from apps.webhooks.models import Delivery, Webhook

Notice = tuple[str, dict[str, Any]]

_LIMITS = (
    *("process_failure_limit", "init_failure_limit", "failed_tasks", "deadline"),
    *("too_many_failed_members", "allocation_timeout"),
)


def post(notices: Iterable[Notice], now: datetime) -> None:
    if webhooks := select(Webhook, "enabled"):
        rows = [
            delivery(webhook, kind, data, now)
            for kind, data in notices
            for webhook in webhooks
            if kind in webhook.events
        ]
        bulk.insert(rows)


def delivery(webhook: Webhook, kind: str, data: dict[str, Any], now: datetime) -> Delivery:
    payload = {"type": kind, "timestamp": now.isoformat().replace("+00:00", "Z"), "data": data}
    return Delivery(webhook=webhook, message_id=f"msg_{uuid.uuid4().hex}", payload=payload, created_at=now, next_at=now)


def of_ended(jobs: Iterable[Job]) -> Iterator[Notice]:
    for job in jobs:
        data = {name: getattr(job, name) for name in ("id", "name", "kind", "queue", "tags", "state", "counts")}
        data |= {"app": job.app_id, "reason": {"code": job.end_code, "message": job.end_message}}
        if job.end_code in _LIMITS:
            yield "job.limit_reached", data
        yield f"job.{job.state}", data
