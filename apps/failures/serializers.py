from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from apps.jobs.serializers.outputs import NullIfBlank


class SampleSerializer(serializers.Serializer[Any]):
    attempt = serializers.IntegerField()
    job = serializers.IntegerField()
    line = serializers.CharField(help_text="As it was written.")


class WorkerCountSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    count = serializers.IntegerField()


class VersionCountSerializer(serializers.Serializer[Any]):
    number = serializers.IntegerField(allow_null=True, help_text="Null if the app has no versions, or it is not known.")
    count = serializers.IntegerField()


class CauseExceptionSerializer(serializers.Serializer[Any]):
    place = serializers.CharField(allow_blank=True)
    message = serializers.CharField(allow_blank=True, help_text="The start of the latest one.")

    def get_fields(self) -> dict[str, Any]:
        return {"class": serializers.CharField()} | super().get_fields()


class CauseSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(source="cause.pk")
    app = serializers.CharField(source="cause.app")
    outcome = serializers.CharField(source="cause.outcome")
    exit_code = serializers.IntegerField(source="cause.exit_code", allow_null=True)
    signal = NullIfBlank(source="cause.signal")
    line = serializers.CharField(source="cause.line", help_text="The last error line, masked; or a class and a place.")
    exception = serializers.SerializerMethodField()
    count = serializers.IntegerField()
    trend = serializers.ListField(child=serializers.IntegerField(), help_text="The count in 24 parts of the window.")
    workers = WorkerCountSerializer(many=True)
    versions = VersionCountSerializer(many=True, help_text="The count by version of the app, the newest first.")
    latest_version = serializers.IntegerField(allow_null=True, help_text="Of the app.")
    first_seen = serializers.DateTimeField(source="cause.first_seen")
    last_seen = serializers.DateTimeField(source="cause.last_seen")
    sample = SampleSerializer(source="cause.sample")

    @extend_schema_field(CauseExceptionSerializer(allow_null=True))
    def get_exception(self, summary: Any) -> Any:
        if not (cause := summary.cause).exception:
            return None
        return {"class": cause.exception, "place": cause.place, "message": cause.sample["message"]}


class CauseDetailSerializer(CauseSerializer):
    rule = serializers.SerializerMethodField(help_text="A draft for retry.rules that matches this cause.")

    def get_rule(self, summary: Any) -> dict[str, Any]:
        return dict(self.context["rule"])


class YieldSerializer(serializers.Serializer[Any]):
    tried = serializers.IntegerField()
    saved = serializers.IntegerField()


class RetryRowSerializer(serializers.Serializer[Any]):
    retry = serializers.IntegerField(help_text="The 10th stands for all later ones too.")
    in_place = YieldSerializer()
    elsewhere = YieldSerializer()
    wasted_run_time = serializers.FloatField()


class RetryStatisticsSerializer(serializers.Serializer[Any]):
    since = serializers.DateTimeField(help_text="Where the window begins. Attempts that ended then or later count.")
    failed_attempts = serializers.IntegerField(help_text="Of all causes, whether they were retried or not.")
    retries = RetryRowSerializer(many=True)
    wasted_run_time = serializers.FloatField(help_text="Seconds spent on retries of tasks that failed all the same.")
