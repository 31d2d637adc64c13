"""Finding the deliveries that are due, recording how each try went, and pruning."""

from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet

from apps.audit import services as audit
from apps.webhooks.models import Delivery, Webhook
from apps.webhooks.services.answers import DeliveryResult

BATCH = 100
_LONGEST_WAIT = 600
_TRIES_LOGGED = 10
_GIVE_UP_AFTER = timedelta(days=3)
_KEPT = timedelta(days=7)
_PRUNED_TOGETHER = 2000
_GONE = "Its receiver answered 410 Gone. Once its address is right, turn it on again."


def webhooks_with_due(now: datetime) -> QuerySet[Webhook]:
    waiting = Delivery.objects.filter(webhook=OuterRef("pk"), next_at__lte=now)
    return Webhook.objects.filter(Exists(waiting), enabled=True).exclude(retry_after__gt=now)


def due(webhook: Webhook, now: datetime) -> list[Delivery]:
    waiting = webhook.deliveries.filter(next_at__lte=now)
    if webhook.kind == Webhook.Kind.APPRISE:  # an incident that was resolved before it was opened would stay open
        earlier = webhook.deliveries.filter(next_at__isnull=False, incident=OuterRef("incident"), id__lt=OuterRef("id"))
        waiting = waiting.filter(Q(incident="") | ~Exists(earlier))
    return list(waiting.order_by("next_at", "id")[:BATCH])


def record(webhook: Webhook, delivery: Delivery, answer: DeliveryResult, now: datetime) -> None:
    entry = {"at": now.isoformat().replace("+00:00", "Z"), "status": answer.status, "error": answer.error}
    wait = max(min(2 ** min(delivery.tries, 20), _LONGEST_WAIT), answer.retry_after)
    Delivery.objects.filter(id=delivery.pk).update(
        tries=delivery.tries + 1,
        log=[*delivery.log, entry][-_TRIES_LOGGED:],
        state=Delivery.State.DELIVERED if answer.is_delivered else Delivery.State.PENDING,
        next_at=None if answer.is_delivered else now + timedelta(seconds=wait),
    )
    unchanged = Webhook.objects.filter(id=webhook.pk, url=webhook.url)  # an answer says nothing of a new receiver
    if answer.is_delivered == bool(webhook.failing_since):
        webhook.failing_since = None if answer.is_delivered else now
        unchanged.update(failing_since=webhook.failing_since, retry_after=None)
    if answer.status == 410:
        with transaction.atomic():
            if unchanged.filter(enabled=True).update(enabled=False, disabled_reason=_GONE):
                audit.record(
                    None, "webhook.disable", str(webhook), _GONE, before={"enabled": True}, after={"enabled": False}
                )
    elif answer.is_down and answer.retry_after:
        unchanged.update(retry_after=now + timedelta(seconds=answer.retry_after))


def tidy(now: datetime) -> None:
    overdue = Delivery.objects.filter(next_at__isnull=False, created_at__lt=now - _GIVE_UP_AFTER)
    for webhook in Webhook.objects.filter(Exists(overdue.filter(webhook=OuterRef("pk")))):
        given_up = list(overdue.filter(webhook=webhook).values_list("id", flat=True)[:_PRUNED_TOGETHER])
        Delivery.objects.filter(id__in=given_up).update(state=Delivery.State.FAILED, next_at=None)
    old = list(Delivery.objects.filter(created_at__lt=now - _KEPT).values_list("id", flat=True)[:_PRUNED_TOGETHER])
    Delivery.objects.filter(id__in=old).delete()
