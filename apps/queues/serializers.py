from django.utils import timezone
from rest_framework import serializers

from apps.common.inputs import STRING, InputSerializer, ParsedField, typed_field
from apps.queues.models import Breaker, Queue
from controlplane.core.parsing import names, units
from controlplane.core.policy.value_types import Choice, Count, Limit, Number

LOAD_FIELDS = ("tasks_waiting", "tasks_running", "slots_wanted")
_LIMIT = Limit(Count(least=0, most=10**9))


class QueueInput(InputSerializer):
    name = ParsedField(names.queue, STRING, "Dots make levels; missing parents are made.", required=True)
    state = typed_field(Choice(*Queue.State.values), "A paused queue starts nothing; a closed one refuses jobs.")
    weight = typed_field(Number(0.001, 1_000_000), "Its share of slots among its siblings.")
    ordering = typed_field(Choice(*Queue.Ordering.values))
    max_running = typed_field(_LIMIT, "For the whole subtree.")
    max_pending = typed_field(_LIMIT, "For the whole subtree.")
    rate_limit = ParsedField(lambda value: str(units.rate(value)), STRING, "Starts, such as 10/s.", allow_null=True)


class BreakerSerializer(serializers.ModelSerializer[Breaker]):
    state = serializers.ChoiceField(["open", "probing", "recovering"])
    message = serializers.SerializerMethodField()

    class Meta:
        model = Breaker
        fields = read_only_fields = ("state", "message", "tripped_at", "until", "allowed")

    def get_message(self, breaker: Breaker) -> str:
        return breaker.message(timezone.now())


def _load(meaning: str) -> serializers.IntegerField:
    about = f"{meaning} With the queues below it. Null for a token that is held to some apps."
    return serializers.IntegerField(read_only=True, allow_null=True, help_text=about)


def _inherited(state: str) -> serializers.CharField:
    about = f"The highest {state} queue, of this one and those above it. `state` is only its own."
    return serializers.CharField(read_only=True, allow_null=True, help_text=about)


class QueueSerializer(serializers.ModelSerializer[Queue]):
    tasks_waiting = _load("For whatever reason.")
    tasks_running = _load("Attempts that have a slot.")
    slots_wanted = _load("The signal to scale on: the tasks that run, and those that lack only a slot.")
    paused_by = _inherited("paused")
    closed_by = _inherited("closed")
    breaker = BreakerSerializer(allow_null=True, read_only=True, help_text="Null while it is closed.")

    class Meta:
        model = Queue
        fields = read_only_fields = (
            "name",
            "state",
            "paused_by",
            "closed_by",
            "weight",
            "ordering",
            "max_running",
            "max_pending",
            "rate_limit",
            "breaker",
            *LOAD_FIELDS,
        )
