"""What `mulligan celery hand-back` and the server tell each other."""

from rest_framework import serializers

from apps.common.inputs import STRING, BoundedListField, InputSerializer, ParsedField, short_text, typed_field
from controlplane.core.parsing import names
from controlplane.core.policy.value_types import Count, Switch

_ID = Count(least=0, most=10**18)
_MOST = 1000


class HandedJobInput(InputSerializer):
    job = typed_field(_ID, required=True)
    round = typed_field(_ID, "As it was given out.", required=True)
    problem = ParsedField(short_text(2000), STRING, "What a settlement could not do, and never will.")


class HandBackInput(InputSerializer):
    broker = ParsedField(short_text(2000), STRING, "The value of the label celery.broker.", required=True)
    queues = BoundedListField(ParsedField(names.queue, STRING), _MOST, "By default all.")
    dry_run = typed_field(Switch(), "Gives only the summary, and changes nothing.")
    after = typed_field(_ID, "The last answer's `next`.")
    published = BoundedListField(HandedJobInput(), _MOST, "The messages that the broker now has.")
    settled = BoundedListField(HandedJobInput(), _MOST, "The settlements that have been carried out.")


class HandedMessageSerializer(serializers.Serializer[object]):
    job = serializers.IntegerField()
    round = serializers.IntegerField()
    queue = serializers.CharField()
    priority = serializers.IntegerField()
    eta = serializers.DateTimeField(allow_null=True)
    envelope = serializers.CharField()


class HandBackSummarySerializer(serializers.Serializer[object]):
    waiting = serializers.DictField(child=serializers.IntegerField(), help_text="By queue.")
    unsettled = serializers.IntegerField(help_text="Ended jobs whose end Celery has not heard of.")
    running = serializers.IntegerField()
    running_jobs = serializers.ListField(child=serializers.IntegerField(), help_text="The first 20.")
    in_other_queues = serializers.IntegerField()
    without_message = serializers.IntegerField(help_text="Unfinished jobs of Celery tasks that came from no broker.")
    other_brokers = serializers.DictField(child=serializers.IntegerField(), help_text="Their unfinished jobs.")


class HandBackSerializer(serializers.Serializer[object]):
    messages = HandedMessageSerializer(many=True)
    settlements = serializers.ListField(child=serializers.DictField())
    next = serializers.IntegerField(allow_null=True, help_text="Null once nothing is left to give out.")
    overtaken = serializers.ListField(
        child=serializers.IntegerField(), help_text="Published jobs that Mulligan had started or ended meanwhile."
    )
    workers = serializers.ListField(child=serializers.CharField(), help_text="Online, so that nothing is given out.")
    summary = HandBackSummarySerializer(allow_null=True, help_text="What is left; given with the last answer.")
