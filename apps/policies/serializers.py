from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from apps.common.inputs import STRING, Checked, Input, list_of, of_kind, short_text
from apps.policies.diff import describe
from apps.policies.models import Revision
from controlplane.core import values
from controlplane.core.faults import BadValue, quote, suggest
from controlplane.core.keys import KEYS
from controlplane.core.kinds import Count

VALUES = {
    "type": "object",
    "properties": {name: key.kind.schema() | {"description": key.meaning} for name, key in KEYS.items()},
    "example": {"retry.local": 2, "backoff.base": "5s"},
}
_KEY_NAMES = {"type": "array", "items": {"type": "string", "enum": list(KEYS)}}


def _key_name(value: object) -> str:
    if (name := values.text(value)) not in KEYS:
        raise BadValue(f"There is no policy key {quote(name)}.{suggest(name, KEYS)}")
    return name


class PolicyInput(Input):
    values = Checked(values.mapping, VALUES, "Keys to set; the others stay as they are.")
    unset = Checked(list_of(_key_name, 1000), _KEY_NAMES, "Keys to inherit again.")
    locked = Checked(list_of(_key_name, 1000), _KEY_NAMES, "All the keys that this scope locks.")
    comment = Checked(short_text(2000), STRING, "Why; it is kept with the revision.")


class RollbackInput(Input):
    revision = of_kind(Count(most=2**31), "The revision to return to; 0 is before the first.", required=True)
    comment = Checked(short_text(2000), STRING)


class EffectiveSerializer(serializers.Serializer[Any]):
    value = serializers.JSONField(allow_null=True)
    source = serializers.CharField()  # type: ignore[assignment]
    locked_by = serializers.CharField(allow_null=True)


class PolicySerializer(serializers.Serializer[Any]):
    scope = serializers.CharField(source="own.scope")
    revision = serializers.IntegerField()
    values = Checked(dict, VALUES, source="own.values", required=True)
    locked = serializers.ListField(child=serializers.CharField(), source="own.locked")
    effective = serializers.SerializerMethodField()
    warnings = serializers.ListField(child=serializers.CharField())
    summary = serializers.CharField()

    @extend_schema_field(serializers.DictField(child=EffectiveSerializer()))
    def get_effective(self, standing: Any) -> dict[str, Any]:
        policy = standing.effective
        return {
            key: {"value": policy[key], "source": policy.sources[key], "locked_by": policy.locks.get(key)}
            for key in KEYS
        }


class RevisionSerializer(serializers.ModelSerializer[Revision]):
    revision = serializers.IntegerField(source="number")
    at = serializers.DateTimeField(source="created_at")
    changes = serializers.SerializerMethodField()

    class Meta:
        model = Revision
        fields = ("revision", "author", "at", "comment", "before", "after", "changes")

    def get_changes(self, revision: Revision) -> list[str]:
        return describe(revision.before, revision.after)
