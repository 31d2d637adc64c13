from datetime import datetime, timedelta

from django.utils import timezone
from rest_framework import serializers

from apps.common.inputs import STRING, InputSerializer, ParsedField, moment
from apps.workers.models import Project, Quarantine, Worker
from controlplane.core.parsing import names, units
from controlplane.core.parsing.errors import BadValue
from controlplane.core.policy.value_types import Duration


def _deadline(value: object) -> datetime:
    try:
        return moment(value)
    except BadValue:
        return timezone.now() + timedelta(seconds=units.duration(value))


class DrainInput(InputSerializer):
    deadline = ParsedField(
        _deadline,
        Duration().schema(),
        "A duration from now, or a time. What still runs then is stopped, and reruns elsewhere at no cost.",
        allow_null=True,
    )


class UnquarantineInput(InputSerializer):
    app = ParsedField(names.app, STRING, "By default, all.")


class QuarantineSerializer(serializers.ModelSerializer[Quarantine]):
    class Meta:
        model = Quarantine
        fields = read_only_fields = ("app", "state", "evidence", "attempts", "times", "began_at", "until")


class ProjectSerializer(serializers.Serializer[Project]):
    kind = serializers.CharField(help_text="celery or django.")
    name = serializers.CharField(help_text="What tells it from other projects; for Celery, its broker.")
    tasks = serializers.IntegerField(help_text="How many it declares, without Celery's own.")


class WorkerSerializer(serializers.ModelSerializer[Worker]):
    host = serializers.CharField(source="offer.host")
    version = serializers.CharField(source="release")
    state = serializers.ChoiceField(["online", "draining", "offline", "lost"])
    queues = serializers.ListField(source="offer.queues", child=serializers.CharField(), help_text="None means all.")
    labels = serializers.DictField(source="offer.labels", child=serializers.CharField())
    slots = serializers.IntegerField(source="offer.slots")
    running = serializers.IntegerField()
    cpus = serializers.FloatField(source="offer.cpus")
    memory = serializers.IntegerField(source="offer.memory")
    gpus = serializers.ListField(source="offer.gpus", child=serializers.CharField())
    pass_env = serializers.ListField(source="offer.secrets", child=serializers.CharField())
    runs = serializers.ListField(child=serializers.CharField(), help_text="Of command, function, celery and django.")
    project = ProjectSerializer(allow_null=True, help_text="If it runs a project's own tasks.")
    sandbox = serializers.BooleanField(source="has_sandbox", help_text="Whether it runs everything in a sandbox.")
    unavailable = serializers.SerializerMethodField()
    log_backlog = serializers.IntegerField(help_text="Bytes of output that it has yet to deliver.")
    quarantined_apps = serializers.ListField(child=serializers.CharField())
    quarantines = QuarantineSerializer(many=True, source="active_quarantines")

    class Meta:
        model = Worker
        fields = read_only_fields = (
            *("name", "host", "version", "state", "unavailable", "queues", "labels", "slots", "running"),
            *("cpus", "memory", "gpus", "pass_env", "runs", "drain_deadline", "started_at", "seen_at"),
            *("log_backlog", "quarantined_apps", "quarantines", "project", "sandbox"),
        )

    def get_unavailable(self, worker: Worker) -> str | None:
        """Why it takes no work, if it takes none."""
        return worker.why_unavailable(timezone.now()) or None
