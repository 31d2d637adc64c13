"""Queues webhook deliveries in the transaction that causes their event, so none is lost or sent too early."""

import uuid
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from apps.webhooks.models import Delivery, Webhook

Notice = tuple[str, dict[str, Any]]


def post(notices: Iterable[Notice], now: datetime) -> None:
    if webhooks := Webhook.objects.filter(enabled=True):
        Delivery.objects.bulk_create(
            delivery(webhook, kind, data, now)
            for kind, data in notices
            for webhook in webhooks
            if kind in webhook.events
        )


def delivery(webhook: Webhook, kind: str, data: dict[str, Any], now: datetime) -> Delivery:
    payload = {"type": kind, "timestamp": now.isoformat().replace("+00:00", "Z"), "data": data}
    return Delivery(webhook=webhook, message_id=f"msg_{uuid.uuid4().hex}", payload=payload, created_at=now, next_at=now)
