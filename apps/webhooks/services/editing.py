"""A webhook's URL may hold a credential, so only admins see it, and the audit log has only its host."""

import base64
import secrets

import httpx
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from apps.accounts.models import Role
from apps.accounts.permissions import Actor
from apps.audit import services as audit
from apps.common.inputs import without
from apps.common.lookups import find
from apps.webhooks import transitions
from apps.webhooks.models import EVENTS, Delivery, Webhook
from apps.webhooks.serializers import WebhookInput

_READ_ONLY = ("id", "disabled_reason", "retry_after", "failing_since", "created_at")


def visible_webhooks(actor: Actor) -> QuerySet[Webhook]:
    actor.require(Role.ADMIN, "see or change webhooks")
    return Webhook.objects.all()


@transaction.atomic
def create_webhook(actor: Actor, data: object) -> Webhook:
    webhooks = visible_webhooks(actor)
    defaults = {"events": list(EVENTS), "secret": f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"}
    webhook = webhooks.create(**defaults | WebhookInput.read(data))
    audit.record(actor, "webhook.make", str(webhook), httpx.URL(webhook.url).host)
    return webhook


@transaction.atomic
def change_webhook(actor: Actor, webhook_id: int, data: object) -> Webhook:
    webhook = find(visible_webhooks(actor), id=webhook_id)
    fields = WebhookInput.read(without(data, *_READ_ONLY), partial=True)
    changes = dict(fields)
    if "enabled" in fields:
        changes["disabled_reason"] = ""
    if fields.get("url", webhook.url) != webhook.url:
        changes["retry_after"] = None
    vars(webhook).update(changes)
    webhook.save(update_fields=changes)
    audit.record(actor, "webhook.change", str(webhook), ", ".join(fields))
    return webhook


@transaction.atomic
def delete_webhook(actor: Actor, webhook_id: int) -> None:
    # Locked first, so that no delivery is added between the deletion of its deliveries and its own.
    webhook = find(visible_webhooks(actor).select_for_update(), id=webhook_id)
    audit.record(actor, "webhook.delete", str(webhook))
    webhook.delete()


@transaction.atomic
def ping(actor: Actor, webhook_id: int) -> Delivery:
    webhook = find(visible_webhooks(actor), id=webhook_id)
    delivery = transitions.delivery(webhook, "ping", {}, timezone.now())
    delivery.save()
    Webhook.objects.filter(id=webhook_id).update(retry_after=None)  # an admin who tries it wants to know now
    audit.record(actor, "webhook.ping", str(webhook))
    return delivery
