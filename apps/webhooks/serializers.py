import base64
from contextlib import suppress

from rest_framework import serializers

from apps.common.addresses import read_url
from apps.common.inputs import STRING, BoundedListField, InputSerializer, ParsedField, short_text, typed_field
from apps.webhooks.models import EVENTS, Delivery, Webhook
from controlplane.core.parsing.errors import BadValue
from controlplane.core.policy.value_types import Choice, Switch


def _read_secret(value: object) -> str:
    key = short_text(200)(value).strip().removeprefix("whsec_")
    with suppress(ValueError):
        if len(base64.b64decode(key, validate=True)) >= 24:
            return f"whsec_{key}"
    raise BadValue("A secret is whsec_ and the base64 of 24 bytes or more. Leave it out to have one made.")


class WebhookInput(InputSerializer):
    url = ParsedField(read_url, STRING, required=True)
    events = BoundedListField(typed_field(Choice(*EVENTS)), 100, "By default, all.")
    secret = ParsedField(_read_secret, STRING, "By default one is made. Only the answer to POST shows it.")
    enabled = typed_field(Switch())


class WebhookSerializer(serializers.ModelSerializer[Webhook]):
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
