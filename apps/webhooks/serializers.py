import base64
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from rest_framework import serializers

from apps.common.addresses import read_url
from apps.common.inputs import STRING, BoundedListField, InputSerializer, ParsedField, short_text, typed_field
from apps.webhooks.models import Condition, Delivery, Webhook
from controlplane.core.alerts.events import EVENTS
from controlplane.core.parsing import names, units
from controlplane.core.parsing.errors import BadValue, quote
from controlplane.core.policy.value_types import Choice, Duration, Switch


def _read_secret(value: object) -> str:
    key = short_text(200)(value).strip().removeprefix("whsec_")
    with suppress(ValueError):
        if len(base64.b64decode(key, validate=True)) >= 24:
            return f"whsec_{key}"
    raise BadValue("A secret is whsec_ and the base64 of 24 bytes or more. Leave it out to have one made.")


def _read_text(most: int) -> Callable[[object], str]:
    def read(value: object) -> str:
        if not isinstance(value, str):  # the usual error would quote it, and it may hold a secret
            raise BadValue("Give a string.")
        if not (text := short_text(most)(value).strip()).isprintable():
            raise BadValue("It has a line break or a control character. Remove that.")
        return text

    return read


def _read_window(value: object) -> float:
    if not 1 <= (seconds := units.duration(value)) <= units.DAY:
        raise BadValue(f"{quote(value)} is out of range. Give a duration from 1s to 24h.")
    return seconds


def _read_tag(value: object) -> str:
    if not (tag := short_text(100)(value).strip()):
        raise BadValue("A tag cannot be empty.")
    return tag


class WebhookInput(InputSerializer):
    url = ParsedField(read_url, STRING, required=True)
    events = BoundedListField(
        typed_field(Choice(*EVENTS)),
        100,
        "By default the ends of jobs and runs, worker.lost, worker.quarantined and breaker.opened.",
    )
    secret = ParsedField(_read_secret, STRING, "By default one is made. Only the answer to POST shows it.")
    enabled = typed_field(Switch())


class WebhookSerializer(serializers.ModelSerializer[Webhook]):
    url = serializers.CharField(source="shown_url", help_text="Only its start, if it was given as a notification's.")
    events = serializers.ListField(child=serializers.CharField())

    class Meta:
        model = Webhook
        fields: tuple[str, ...] = (
            *("id", "url", "events", "enabled", "disabled_reason", "retry_after", "failing_since", "created_at"),
        )


class NewWebhookSerializer(WebhookSerializer):
    class Meta(WebhookSerializer.Meta):
        fields = (*WebhookSerializer.Meta.fields, "secret")


class DeliverySerializer(serializers.ModelSerializer[Delivery]):
    class Meta:
        model = Delivery
        fields = read_only_fields = ("message_id", "payload", "state", "created_at", "next_at", "tries", "log")


class NotificationInput(InputSerializer):
    url = ParsedField(
        _read_text(2000), STRING, "A webhook's, or one of Apprise's. Only the answer to POST shows it.", required=True
    )
    kind = typed_field(Choice(*Webhook.Kind.values), "By default it follows from the URL. It cannot be changed.")
    name = ParsedField(_read_text(100), STRING)
    events = BoundedListField(
        typed_field(Choice(*EVENTS)),
        100,
        "By default, failures and conditions. A condition brings the event that ends it.",
    )
    queues = BoundedListField(ParsedField(names.queue, STRING), 100, "Only events in these, or in those below them.")
    apps = BoundedListField(ParsedField(names.app, STRING), 100, "Only events of these apps.")
    tags = BoundedListField(ParsedField(_read_tag, STRING), 100, "Only events of jobs with one of these tags.")
    group_for = ParsedField(
        _read_window,
        Duration().schema(),
        "How long repeats of a message are only counted; by default 10m. Not for webhooks.",
    )
    secret = ParsedField(_read_secret, STRING, "A webhook's. By default one is made. Only the answer to POST shows it.")
    enabled = typed_field(Switch())


def _strings() -> serializers.ListField:
    return serializers.ListField(child=serializers.CharField())


class NotificationSerializer(serializers.ModelSerializer[Webhook]):
    address = serializers.CharField(help_text="The start of its URL, without secrets.")
    events, queues, apps, tags = _strings(), _strings(), _strings(), _strings()

    class Meta:
        model = Webhook
        fields: tuple[str, ...] = (
            *("id", "name", "kind", "service", "address", "events", "queues", "apps", "tags", "group_for"),
            *("enabled", "disabled_reason", "retry_after", "failing_since", "created_at"),
        )


class NewNotificationSerializer(NotificationSerializer):
    secret = serializers.SerializerMethodField(help_text="For a webhook, to verify its signatures.")

    class Meta(NotificationSerializer.Meta):
        fields = (*NotificationSerializer.Meta.fields, "url", "secret")

    def get_secret(self, webhook: Webhook) -> str | None:
        return webhook.secret if webhook.kind == Webhook.Kind.WEBHOOK else None


class NotificationMessageSerializer(serializers.Serializer[Any]):
    title = serializers.CharField()
    body = serializers.CharField()
    path = serializers.CharField(help_text="Of the page that it links to.")
    level = serializers.CharField(help_text="failure, warning, info or success.")


class NotificationDeliverySerializer(DeliverySerializer):
    message = NotificationMessageSerializer()

    class Meta:
        model = Delivery
        fields = read_only_fields = (*DeliverySerializer.Meta.fields, "message")


class ConditionSerializer(serializers.ModelSerializer[Condition]):
    message = NotificationMessageSerializer()

    class Meta:
        model = Condition
        fields = ("event", "data", "began_at", "message")
