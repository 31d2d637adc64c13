"""Turns pending events into messages and counts. Call these in a transaction of the leading scheduler."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import asdict, fields
from datetime import datetime

from apps.webhooks import transitions
from apps.webhooks.models import Delivery, MessageGroup, PendingEvent, Webhook
from controlplane.core.alerts.events import ENDS
from controlplane.core.alerts.grouping import Group, Grouper, Outgoing

_FIELDS = [field.name for field in fields(Group)]


def add_events(pending: Sequence[PendingEvent], now: datetime) -> None:
    recipients = {recipient for each in pending for recipient in each.recipients}
    # Locked, or the deletion of one would fail the commit, and the others would lose their messages.
    for webhook in Webhook.objects.filter(id__in=recipients).order_by("id").select_for_update(no_key=True):
        own = [each for each in pending if webhook.pk in each.recipients]
        with _grouping(webhook, now) as grouper:
            for each in own:
                if each.event in ENDS:
                    grouper.end(each.event, each.data)
                elif not (each.event == "job.limit_reached" and "job.failed" in webhook.events):  # it is the same news
                    grouper.add(each.event, each.data)
    PendingEvent.objects.filter(id__in=[each.pk for each in pending]).delete()


def send_counts(webhooks: Sequence[Webhook], now: datetime) -> None:
    for webhook in webhooks:
        with _grouping(webhook, now) as grouper:
            grouper.send_counts()


@contextmanager
def _grouping(webhook: Webhook, now: datetime) -> Iterator[Grouper]:
    """Only the groups that change are written."""
    stored = {row.pk: {name: getattr(row, name) for name in _FIELDS} for row in webhook.groups.order_by("id")}
    yield (grouper := Grouper([Group(**deepcopy(row)) for row in stored.values()], webhook.group_for, now))
    kept = {key: asdict(group) for key, group in grouper.groups.items()}
    unchanged = {key: pk for pk, row in stored.items() if kept.get(key := (row["event"], row["key"])) == row}
    MessageGroup.objects.filter(id__in=stored.keys() - unchanged.values()).delete()
    MessageGroup.objects.bulk_create(
        MessageGroup(webhook=webhook, **row) for key, row in kept.items() if key not in unchanged
    )
    Delivery.objects.bulk_create(_delivery(webhook, outgoing, now) for outgoing in grouper.outgoing)


def _delivery(webhook: Webhook, outgoing: Outgoing, now: datetime) -> Delivery:
    delivery = transitions.delivery(webhook, outgoing.event, outgoing.data, now)
    delivery.payload["message"] = outgoing.message._asdict()
    # With the notification's secret, so that two clusters with one PagerDuty service do not resolve each other's.
    delivery.incident = hashlib.blake2b(f"{webhook.secret} {outgoing.incident}".encode(), digest_size=16).hexdigest()
    return delivery
