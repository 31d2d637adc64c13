from typing import Any

from rest_framework import serializers

from apps.common.inputs import OBJECT, STRING, InputSerializer, ParsedField, short_list, short_text, typed_field
from apps.schedules.serializers import ScheduleSerializer
from controlplane.core.parsing import values
from controlplane.core.parsing.errors import BadValue
from controlplane.core.policy.value_types import Switch

_MOST = 2000


def _entries(help_text: str) -> ParsedField:
    schema = {"type": "array", "items": OBJECT}
    return ParsedField(lambda given: short_list([] if given is None else given, _MOST), schema, help_text)


def _scopes(given: object) -> dict[str, Any]:
    if len(found := values.mapping({} if given is None else given)) > _MOST:
        raise BadValue(f"{len(found):,} scopes are too many. Give {_MOST:,} or fewer.")
    return {values.text(scope): entry for scope, entry in found.items()}


class ConfigurationInput(InputSerializer):
    queues = _entries("As for POST queues/.")
    teams = _entries("As for POST teams/. Only an admin's export has them.")
    apps = _entries("As for POST apps/.")
    policies = ParsedField(_scopes, OBJECT, "{values, locked} by scope.")
    workflows = _entries("As for POST workflows/.")
    schedules = _entries("As for POST schedules/.")


class ApplyQuery(InputSerializer):
    dry_run = typed_field(Switch(), "Check it and say what would change, but store nothing.")
    comment = ParsedField(short_text(2000), STRING, "For the policies' revisions.")


class DifferenceSerializer(serializers.Serializer[Any]):
    section = serializers.CharField()
    name = serializers.CharField()
    before = serializers.DictField(allow_null=True)
    after = serializers.DictField(allow_null=True)


class AppliedScheduleSerializer(ScheduleSerializer):
    workflow = None  # type: ignore[assignment]

    class Meta(ScheduleSerializer.Meta):
        fields = ("name", "timezone", "in_words", "next_times", "summary", "warnings")  # type: ignore[assignment]


class AppliedSerializer(serializers.Serializer[Any]):
    changes = DifferenceSerializer(many=True)
    schedules = AppliedScheduleSerializer(many=True, help_text="When each one that is listed is due.")
    warnings = serializers.ListField(child=serializers.CharField())
