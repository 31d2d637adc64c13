from typing import Any

import httpx
from django.db import models

from controlplane.core.alerts import messages
from controlplane.core.alerts.events import Scope


class Webhook(models.Model):
    """A notification: an address, and the events that go to it."""

    class Kind(models.TextChoices):
        WEBHOOK = "webhook"  # each event, as signed JSON
        APPRISE = "apprise"  # messages for people, with repeats counted

    kind = models.CharField(max_length=8, choices=Kind, default=Kind.WEBHOOK, db_default=Kind.WEBHOOK)
    name = models.CharField(max_length=100, default="", db_default="")
    url = models.TextField()
    shows_url = models.BooleanField(default=True, db_default=True)  # it was given to webhooks/, which gives it back
    service = models.TextField(default="Webhook", db_default="Webhook")  # in words, without secrets
    events = models.JSONField()
    queues = models.JSONField(default=list)
    apps = models.JSONField(default=list)
    tags = models.JSONField(default=list)
    group_for = models.FloatField(default=600, db_default=600)  # seconds until the first count of repeats
    secret = models.TextField()  # signing needs it whole, so it cannot be hashed
    enabled = models.BooleanField(default=True)
    disabled_reason = models.TextField(db_default="", default="")  # if it was not an admin who turned it off
    retry_after = models.DateTimeField(null=True)  # the receiver asked to be sent nothing until then
    failing_since = models.DateTimeField(null=True)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"webhook:{self.pk}"

    @property
    def title(self) -> str:
        return self.name or f"Notification {self.pk}"

    @property
    def address(self) -> str:
        """The part of the URL that holds no secret. In an Apprise URL, even the host may be a token."""
        if self.kind == self.Kind.APPRISE:
            return f"{self.url.partition('://')[0]}://…"
        url = httpx.URL(self.url)
        has_more = url.userinfo or url.raw_path != b"/"
        return f"{url.scheme}://{url.netloc.decode()}/{'…' if has_more else ''}"

    @property
    def shown_url(self) -> str:
        return self.url if self.shows_url else self.address

    @property
    def filter(self) -> Scope:
        return Scope(self.queues, self.apps, self.tags)


class Delivery(models.Model):
    class State(models.TextChoices):
        PENDING = "pending"
        DELIVERED = "delivered"
        FAILED = "failed"

    webhook = models.ForeignKey(Webhook, models.CASCADE, related_name="deliveries", db_index=False)
    message_id = models.CharField(max_length=40)
    payload = models.JSONField()
    incident = models.CharField(max_length=32, default="", db_default="")  # messages that share one keep their order
    state = models.CharField(max_length=10, choices=State, default=State.PENDING)
    created_at = models.DateTimeField(db_index=True)
    next_at = models.DateTimeField(null=True)  # while it is pending
    tries = models.PositiveIntegerField(default=0)
    log = models.JSONField(default=list)  # {at, status, error} of the latest tries

    class Meta:
        indexes = [
            models.Index(fields=["webhook", "id"], name="delivery_log"),
            models.Index(
                fields=["webhook", "next_at", "id"], condition=models.Q(next_at__isnull=False), name="delivery_due"
            ),
        ]

    def __str__(self) -> str:
        return self.message_id

    @property
    def message(self) -> messages.Message:
        """What was sent to people or, for a webhook, the event in the same words."""
        payload: dict[str, Any] = self.payload
        if "message" in payload:
            return messages.Message(**payload["message"])
        return messages.describe(payload["type"], payload["data"])


class Condition(models.Model):
    """A problem that has been reported, and is not yet over."""

    event = models.CharField(max_length=32)
    subject = models.TextField()
    data = models.JSONField()
    scope = models.JSONField()
    began_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["event", "subject"], name="one_condition")]

    def __str__(self) -> str:
        return f"{self.event} {self.subject}"

    @property
    def message(self) -> messages.Message:
        return messages.describe(self.event, self.data)


class PendingEvent(models.Model):
    """An event on its way to becoming a message or a count. A failure waits here until its cause is known."""

    event = models.CharField(max_length=32)
    data = models.JSONField()
    recipients = models.JSONField()  # ids of notifications
    created_at = models.DateTimeField()
    due_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return self.event


class MessageGroup(models.Model):
    """A stored `grouping.Group`, so that counts outlast a restart."""

    webhook = models.ForeignKey(Webhook, models.CASCADE, related_name="groups")
    event = models.CharField(max_length=32)
    key = models.TextField()
    until = models.DateTimeField(null=True, db_index=True)
    window = models.FloatField()
    count = models.PositiveIntegerField()
    latest = models.JSONField()
    open = models.JSONField()
    is_announced = models.BooleanField()

    def __str__(self) -> str:
        return f"{self.event} {self.key}"
