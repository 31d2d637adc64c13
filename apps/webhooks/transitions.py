"""Stores events in the transaction that causes them, so none is lost or sent too early."""

import uuid
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

from apps.webhooks.models import Condition, Delivery, PendingEvent, Webhook
from controlplane.core.alerts.events import END_OF, ENDS, Scope, subject_of

_AFTER_THE_JOB = timedelta(seconds=3)  # if a new cause has failed a job, one message tells of both


class Notice(NamedTuple):
    event: str
    data: dict[str, Any]
    find_scope: Callable[[], Scope] | None = None  # where `data` does not name the queue, app and tags

    def scope(self) -> Scope:
        return self.find_scope() if self.find_scope else Scope.of(self.data)


def post(notices: Iterable[Notice], now: datetime) -> None:
    """A webhook gets a delivery for each event. For other addresses, the scheduler groups the events first."""
    if not (webhooks := Webhook.objects.all()):
        return
    deliveries, pending, conditions = [], [], []
    for notice in notices:
        event, data = notice.event, notice.data
        wanting = [webhook for webhook in webhooks if webhook.enabled and event in webhook.events]
        if event in END_OF or any(any(webhook.filter) for webhook in wanting):
            scope = notice.scope()
            wanting = [webhook for webhook in wanting if scope.passes(webhook.filter)]
        if event in END_OF:
            subject, stored = subject_of(event, data), list(map(list, scope))
            conditions.append(Condition(event=event, subject=subject, data=data, scope=stored, began_at=now))
        deliveries += [delivery(each, event, data, now) for each in wanting if each.kind == Webhook.Kind.WEBHOOK]
        # Whoever was told of a condition hears of its end, even if their filter has changed since.
        if people := [each.pk for each in (webhooks if event in ENDS else wanting) if each.kind == each.Kind.APPRISE]:
            due_at = now + _AFTER_THE_JOB if event == "cause.new" else now
            pending.append(PendingEvent(event=event, data=data, recipients=people, created_at=now, due_at=due_at))
    Delivery.objects.bulk_create(deliveries)
    PendingEvent.objects.bulk_create(pending)
    Condition.objects.bulk_create(conditions, ignore_conflicts=True)


def end_conditions(endings: Mapping[int, str], now: datetime) -> None:
    """`endings` has a sentence for each id of a condition that is over."""
    notices = []
    for condition in (over := Condition.objects.filter(id__in=endings)).order_by("id"):
        data = {name: value for name, value in condition.data.items() if name not in ("reason", "evidence")}
        lasted = round(max(0, (now - condition.began_at).total_seconds()))
        data |= {"condition": condition.event, "lasted": lasted, "ending": endings[condition.pk]}
        notices.append(Notice(END_OF[condition.event], data, partial(Scope, *condition.scope)))
    over.delete()
    post(notices, now)


def delivery(webhook: Webhook, kind: str, data: dict[str, Any], now: datetime) -> Delivery:
    payload = {"type": kind, "timestamp": now.isoformat().replace("+00:00", "Z"), "data": data}
    return Delivery(webhook=webhook, message_id=f"msg_{uuid.uuid4().hex}", payload=payload, created_at=now, next_at=now)
