"""A URL may hold a credential, so only admins see notifications, and the audit log has only its start.

The functions for webhooks serve the older route, which gives a URL back, and sends only the events that it names.
"""

import base64
import secrets
from datetime import timedelta
from typing import Any

import httpx
from django.db import transaction
from django.db.models import Min, QuerySet
from django.utils import timezone

from apps.accounts.models import Role
from apps.accounts.permissions import SYSTEM, Actor
from apps.audit import services as audit
from apps.common.addresses import read_url
from apps.common.inputs import without
from apps.common.lookups import find
from apps.queues.queries import QueueNames
from apps.webhooks import transitions
from apps.webhooks.models import Condition, Delivery, Webhook
from apps.webhooks.serializers import NotificationInput, WebhookInput
from apps.webhooks.services.apprise import addresses
from controlplane.core.alerts.events import DEFAULTS, PING, with_ends
from controlplane.core.parsing.errors import Conflict, FieldErrors

_READ_ONLY = ("id", "disabled_reason", "retry_after", "failing_since", "created_at")
_AUDITED = ("name", "kind", "address", "events", "queues", "apps", "tags", "group_for", "enabled", "secret")
_WEBHOOK_EVENTS = (
    *("job.succeeded", "job.failed", "job.cancelled", "job.limit_reached"),
    *("run.succeeded", "run.failed", "run.cancelled"),
    *("worker.lost", "worker.quarantined", "breaker.opened"),
)


def visible_notifications(actor: Actor) -> QuerySet[Webhook]:
    actor.require(Role.ADMIN, "see or change notifications")
    return Webhook.objects.all()


def find_notification(actor: Actor, webhook_id: int) -> Webhook:
    return find(visible_notifications(actor), "notification", id=webhook_id)


def visible_webhooks(actor: Actor) -> QuerySet[Webhook]:
    actor.require(Role.ADMIN, "see or change webhooks")
    return Webhook.objects.filter(kind=Webhook.Kind.WEBHOOK)


def visible_conditions(actor: Actor) -> QuerySet[Condition]:
    visible_notifications(actor)
    return Condition.objects.all()


def create_webhook(actor: Actor, data: object) -> Webhook:
    visible_webhooks(actor)
    return _create(actor, {"events": list(_WEBHOOK_EVENTS)} | WebhookInput.read(data))


def create_notification(actor: Actor, data: object) -> Webhook:
    visible_notifications(actor)
    return _create(actor, {"events": with_ends(DEFAULTS)} | _read_notification(data, None))


def change_webhook(actor: Actor, webhook_id: int, data: object) -> Webhook:
    webhook = find(visible_webhooks(actor), id=webhook_id)
    fields = WebhookInput.read(without(data, *_READ_ONLY), partial=True)
    if not webhook.shows_url and fields.get("url") == webhook.address:  # what GET gave
        del fields["url"]
    return _change(actor, webhook, fields)


def change_notification(actor: Actor, webhook_id: int, data: object) -> Webhook:
    webhook = find_notification(actor, webhook_id)
    return _change(actor, webhook, _read_notification(without(data, *_READ_ONLY, "address", "service"), webhook))


def _read_notification(data: object, stored: Webhook | None) -> dict[str, Any]:
    """Outside any transaction, since the first use of Apprise takes a second."""
    errors = FieldErrors()
    fields = NotificationInput.read(data, errors, partial=stored is not None)
    is_for_apprise = "url" in fields and addresses.is_for_apprise(fields["url"])
    kind = fields.pop("kind", None) or (stored.kind if stored else "apprise" if is_for_apprise else "webhook")
    if stored and kind != stored.kind:
        errors.add("kind", f"It is {stored.kind}, and cannot be changed. Make a new notification.")
    elif "url" in fields:
        with errors.at("url"):
            if kind == Webhook.Kind.APPRISE:
                fields["service"] = addresses.check(fields["url"])
            else:
                read_url(fields["url"])
        fields |= {"kind": kind, "shows_url": False}
    if "secret" in fields and kind == Webhook.Kind.APPRISE:
        errors.add("secret", "Only a webhook is signed. Leave it out.")
    if "events" in fields:
        if not fields["events"]:
            errors.add("events", "Choose at least one event. To send nothing, turn the notification off.")
        fields["events"] = with_ends(fields["events"], stored.events if stored else ())
    known = QueueNames(SYSTEM)
    for queue in set(fields.get("queues", ())) - set(stored.queues if stored else ()):
        with errors.at("queues"):
            known.check(queue)
    errors.raise_any()
    return fields


@transaction.atomic
def _create(actor: Actor, fields: dict[str, Any]) -> Webhook:
    secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    webhook = Webhook.objects.create(**{"secret": secret} | fields)
    details = httpx.URL(webhook.url).host if webhook.kind == Webhook.Kind.WEBHOOK else webhook.address
    audit.record(actor, "webhook.make", str(webhook), details, after=_audited(webhook))
    return webhook


@transaction.atomic
def _change(actor: Actor, webhook: Webhook, fields: dict[str, Any]) -> Webhook:
    webhook = find(Webhook.objects.select_for_update(no_key=True), id=webhook.pk)
    before, changes = _audited(webhook), dict(fields)
    if "enabled" in fields:
        changes["disabled_reason"] = ""
    if fields.get("url", webhook.url) != webhook.url:
        changes["retry_after"] = None
    vars(webhook).update(changes)
    webhook.save(update_fields=changes)
    given = ", ".join(name for name in fields if name not in ("kind", "service", "shows_url"))
    audit.record(actor, "webhook.change", str(webhook), given, before=before, after=_audited(webhook))
    return webhook


def _audited(webhook: Webhook) -> dict[str, Any]:
    return audit.fields_of(webhook, *_AUDITED) | {"url": audit.Secret(webhook.url)}


@transaction.atomic
def delete(actor: Actor, among: QuerySet[Webhook], webhook_id: int) -> None:
    """`among` is what the actor may see."""
    # Locked first, so that no delivery is added between the deletion of its deliveries and its own.
    webhook = find(among.select_for_update(), id=webhook_id)
    audit.record(actor, "webhook.delete", str(webhook), before=_audited(webhook))
    webhook.delete()
    if not Webhook.objects.exists():  # conditions are not watched from now on
        Condition.objects.all().delete()


def ping(actor: Actor, webhook_id: int) -> Delivery:
    return _ping(actor, find(visible_webhooks(actor), id=webhook_id), goes_first=False)


def send_test(actor: Actor, webhook_id: int) -> Delivery:
    webhook = find_notification(actor, webhook_id)
    if not webhook.enabled:
        raise Conflict(f"{webhook.title} is off, so nothing is sent to it. Turn it on first.", "disabled")
    return _ping(actor, webhook, goes_first=True)


@transaction.atomic
def _ping(actor: Actor, webhook: Webhook, goes_first: bool) -> Delivery:
    delivery = transitions.delivery(webhook, PING, {}, now := timezone.now())
    if goes_first and (first := webhook.deliveries.filter(next_at__lte=now).aggregate(at=Min("next_at"))["at"]):
        delivery.next_at = first - timedelta(milliseconds=1)
    delivery.save()
    Webhook.objects.filter(id=webhook.pk).update(retry_after=None)  # an admin who tries it wants to know now
    audit.record(actor, "webhook.ping", str(webhook), after={"delivery": delivery.pk})
    return delivery
