from typing import Any

from rest_framework import serializers

from apps.jobs.models import BulkAction
from apps.jobs.queries.bulk_summary import summary_of


class SkipSerializer(serializers.Serializer[Any]):
    code = serializers.CharField(help_text="`already` where the job was as the action would leave it.")
    count = serializers.IntegerField()
    example = serializers.CharField()


def _counts_field(meaning: str) -> serializers.DictField:
    return serializers.DictField(child=serializers.IntegerField(), read_only=True, help_text=meaning)


class BulkActionSerializer(serializers.ModelSerializer[BulkAction]):
    skips = SkipSerializer(many=True, read_only=True, help_text="Why jobs were skipped.")
    held = _counts_field("By paused queue, how many of the jobs cannot start.")
    summary = serializers.SerializerMethodField()

    class Meta:
        model = BulkAction
        fields = read_only_fields = (
            *("id", "action", "filter", "matched", "done", "skipped", "first_refusal", "created_at", "finished_at"),
            *("latest", "skips", "held", "summary"),
        )

    def get_summary(self, action: BulkAction) -> str:
        return summary_of(action)


class BulkPreviewSerializer(serializers.Serializer[Any]):
    count = serializers.IntegerField(help_text="The jobs that the action would reach.")
    states = _counts_field("Those jobs by state.")
    left_alone = _counts_field("By state, the jobs that match but that the action does not apply to.")
    held = _counts_field("By paused queue, how many of the jobs could not start.")
    selection = serializers.CharField(help_text="Send it with the action, to reach only these jobs.")
    warnings = serializers.ListField(child=serializers.CharField(), help_text="Names in the filter that nothing has.")
