from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from apps.common.inputs import STRING, BoundedListField, InputSerializer, ParsedField, short_text, typed_field
from apps.policies.models import Revision
from controlplane.core.parsing import values
from controlplane.core.parsing.errors import BadValue, quote, suggest
from controlplane.core.policy.diff import describe
from controlplane.core.policy.keys import KEYS
from controlplane.core.policy.value_types import Count

VALUES = {
    "type": "object",
    "properties": {name: key.kind.schema() | {"description": key.meaning} for name, key in KEYS.items()},
    "example": {"retry.local": 2, "backoff.base": "5s"},
}
_KEY_NAME = {"type": "string", "enum": list(KEYS)}


def _key_name(value: object) -> str:
    if (name := values.text(value)) not in KEYS:
        raise BadValue(f"There is no policy key {quote(name)}.{suggest(name, KEYS)}")
    return name


class PolicyInput(InputSerializer):
    values = ParsedField(values.mapping, VALUES, "Keys to set; the others stay as they are.")
    unset = BoundedListField(ParsedField(_key_name, _KEY_NAME), 1000, "Keys to inherit again.")
    locked = BoundedListField(ParsedField(_key_name, _KEY_NAME), 1000, "All the keys that this scope locks.")
    comment = ParsedField(short_text(2000), STRING, "Why; it is kept with the revision.")


class RollbackInput(InputSerializer):
    revision = typed_field(Count(most=2**31), "The revision to return to; 0 is before the first.", required=True)
    comment = ParsedField(short_text(2000), STRING)


class EffectiveSerializer(serializers.Serializer[Any]):
    value = serializers.JSONField(allow_null=True)
    source = serializers.CharField()  # type: ignore[assignment]
    locked_by = serializers.CharField(allow_null=True)


class PolicySerializer(serializers.Serializer[Any]):
    scope = serializers.CharField(source="own.scope")
    revision = serializers.IntegerField()
    values = ParsedField(dict, VALUES, source="own.values", required=True)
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
        return describe(revision.before, revision.after, rules_as_json=True)


class PresentSerializer(serializers.Serializer[Any]):
    retimed = serializers.IntegerField(help_text="Waiting tasks whose time changes.")
    moved = serializers.IntegerField(help_text="Waiting tasks that go to another worker or queue.")
    tasks_failing = serializers.IntegerField(help_text="Waiting tasks that fail at once.")
    tasks_succeeding = serializers.IntegerField(help_text="Waiting tasks that a rule makes a success.")
    jobs_failing = serializers.IntegerField()
    failing = serializers.ListField(child=serializers.IntegerField(), help_text="The ids of the first ten of those.")
    tasks_ending = serializers.IntegerField(help_text="The unfinished tasks of those jobs.")
    jobs_deleted = serializers.IntegerField(help_text="Finished jobs that a shorter retention deletes.")
    jobs_overriding = serializers.IntegerField(help_text="Unfinished jobs that, or whose apps, set a changed key.")
    sampled = serializers.BooleanField(help_text="There were too many to read; the counts are of the oldest.")


class HistorySerializer(serializers.Serializer[Any]):
    days = serializers.IntegerField()
    jobs = serializers.IntegerField(help_text="Those that were replayed.")
    attempts = serializers.IntegerField()
    decisions_changed = serializers.IntegerField(help_text="From those of today's policy, as are the counts below.")
    already_different = serializers.IntegerField(help_text="Recorded decisions that today's policy would not make.")
    would_fail = serializers.IntegerField(help_text="Tasks that would have failed instead of succeeding.")
    would_succeed = serializers.IntegerField(help_text="Tasks that would have succeeded, or counted as a success.")
    unknown = serializers.IntegerField(help_text="Tasks that would have had an attempt that never ran.")
    jobs_stopped = serializers.IntegerField(help_text="Jobs that a limit or rule would have ended sooner.")
    attempts_saved = serializers.IntegerField(help_text="Negative if there would have been more, as is the run time.")
    run_time_saved = serializers.FloatField()
    wait_change = serializers.FloatField(help_text="Seconds of backoff, over the retries that both policies make.")
    sampled = serializers.BooleanField(help_text="There were too many to read; the counts are of the latest.")


class SetAsideSerializer(serializers.Serializer[Any]):
    set_aside = serializers.IntegerField(help_text="Jobs that no worker can take, for which it is turned on.")
    released = serializers.IntegerField(help_text="Those for which it is turned off.")
    retimed = serializers.IntegerField(help_text="Those for which its interval or threshold changes.")


class PreviewSerializer(serializers.Serializer[Any]):
    now = PresentSerializer()
    history = HistorySerializer()
    scheduling_backoff = SetAsideSerializer(allow_null=True, help_text="Null unless one of its keys changes.")
    notes = serializers.ListField(child=serializers.CharField(), help_text="On effects that `now` does not count.")
    warnings = serializers.ListField(child=serializers.CharField(), help_text="Those that the policy would have.")
