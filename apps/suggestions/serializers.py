"""What a question about suggestions takes and gives."""

import json
from functools import partial
from typing import Any
from urllib.parse import urlencode

from django.urls import reverse
from rest_framework import serializers

from apps.common.inputs import STRING, InputSerializer, ParsedField, short_text
from apps.suggestions.queries.suggestions import Suggestion
from controlplane.core.parsing import names, values
from controlplane.core.suggestions.advice import Kind

_KINDS = [kind.value for kind in Kind]


class SuggestionQuery(InputSerializer):
    queue = ParsedField(names.queue, STRING, "For the jobs of this queue and those below it.")
    app = ParsedField(names.app, STRING)


class TopicInput(InputSerializer):
    scope = ParsedField(short_text(220), STRING, "The suggestion's.", required=True)
    kind = ParsedField(partial(values.choice, choices=_KINDS), {"type": "string", "enum": _KINDS}, required=True)
    cause = ParsedField(
        lambda given: values.integer(given, 1, 10**18), {"type": "integer", "minimum": 1}, allow_null=True
    )


def editor_path(suggestion: Suggestion) -> str:
    """It opens the policy editor with the change filled in, and not saved."""
    advice = suggestion.advice
    query = [("set", setting) for setting in advice.settings]
    query += [("rule", json.dumps(advice.rule))] if advice.rule else []
    return f"{reverse('policy', args=[suggestion.scope])}?{urlencode([*query, ('why', suggestion.comment)])}"


class FactSerializer(serializers.Serializer[Any]):
    text = serializers.CharField()
    jobs = serializers.ListField(child=serializers.IntegerField(), help_text="Up to three examples.")


class WorkloadSerializer(serializers.Serializer[Any]):
    queue = serializers.CharField()
    app = serializers.CharField()


class SuggestedChangeSerializer(serializers.Serializer[Any]):
    values = serializers.DictField()
    comment = serializers.CharField()


class DismissalSerializer(serializers.Serializer[Any]):
    by = serializers.CharField()
    until = serializers.DateTimeField()


class SuggestionSerializer(serializers.Serializer[Any]):
    id = serializers.CharField(help_text="It changes when the change or the scope's revision does.")
    kind = serializers.CharField(source="advice.kind", help_text=f"One of {', '.join(_KINDS)}; more may be added.")
    queue = serializers.CharField(source="workload.queue", help_text="With app, the jobs that it is drawn from.")
    app = serializers.CharField(source="workload.app")
    cause = serializers.IntegerField(source="advice.cause", allow_null=True)
    title = serializers.CharField(source="advice.title")
    summary = serializers.CharField(source="advice.summary")
    evidence = FactSerializer(many=True)
    uncertainty = serializers.CharField(source="advice.uncertainty")
    figures = serializers.DictField(source="advice.figures", help_text="The numbers in those sentences.")
    since = serializers.DateTimeField(help_text="The oldest attempt that was read.")
    is_sampled = serializers.BooleanField(help_text="The counts are of a sample of the attempts.")
    scope = serializers.CharField(help_text="Whose policy to change.")
    revision = serializers.IntegerField(help_text="Of that policy, for If-Match.")
    change = SuggestedChangeSerializer(source="*", help_text="The body for PATCH /policies/{scope}/.")
    also_reaches = WorkloadSerializer(many=True, help_text="Other recent jobs in that scope.")
    may_edit = serializers.BooleanField()
    editor = serializers.SerializerMethodField(help_text="The path of the policy editor, with the change filled in.")
    dismissal = DismissalSerializer(allow_null=True)

    def get_editor(self, suggestion: Suggestion) -> str:
        return editor_path(suggestion)


class SuggestionsSerializer(serializers.Serializer[Any]):
    results = SuggestionSerializer(many=True)
    dismissed = SuggestionSerializer(many=True)
    examined = serializers.IntegerField(help_text="How many pairs of a queue and an app were looked at.")
    unexamined = serializers.IntegerField(help_text="How many there was no time for. Ask again until it is 0.")
    warnings = serializers.ListField(
        child=serializers.CharField(), required=False, help_text="With no results, the names that do not exist."
    )
