"""Reading suggestions, and dismissing them. To follow one is to edit a policy."""

from collections.abc import Mapping
from typing import Any

from django.db import transaction
from django.utils import timezone

from apps.accounts.models import Role
from apps.accounts.permissions import Actor
from apps.audit import services as audit
from apps.configuration.services.policies import scope_to_edit
from apps.suggestions.models import DISMISSED_FOR, Dismissal
from apps.suggestions.queries.suggestions import Suggestions, suggestions
from apps.suggestions.serializers import SuggestionQuery, TopicInput
from controlplane.core.parsing.errors import FieldError, Invalid
from controlplane.core.suggestions.advice import Kind


def report(actor: Actor, query: Mapping[str, str]) -> Suggestions:
    return suggestions(actor, timezone.now(), **SuggestionQuery.read({name: it for name, it in query.items() if it}))


@transaction.atomic
def dismiss(actor: Actor, data: object) -> Dismissal:
    (topic, queue), now = _read_topic(actor, data), timezone.now()
    Dismissal.objects.filter(until__lte=now).delete()
    made, _ = Dismissal.objects.update_or_create(**topic, defaults={"by": actor.name, "until": now + DISMISSED_FOR})
    after = audit.fields_of(made, "kind", "cause", "until")
    audit.record(actor, "suggestion.dismiss", made.scope, after=after, queue=queue)
    return made


@transaction.atomic
def restore(actor: Actor, data: object) -> bool:
    """Whether it was dismissed."""
    topic, queue = _read_topic(actor, data)
    if deleted := Dismissal.objects.filter(**topic, until__gt=timezone.now()).delete()[0]:
        audit.record(actor, "suggestion.restore", topic["scope"], before=topic, queue=queue)
    return bool(deleted)


def _read_topic(actor: Actor, data: object) -> tuple[dict[str, Any], str]:
    """With the queue whose operators may edit that scope."""
    actor.require_anywhere(Role.OPERATOR, "dismiss or restore a suggestion")
    given = TopicInput.read(data)
    if not given["scope"].startswith(("queue:", "app:")):
        raise Invalid(FieldError("scope", "Suggestions are for queues and apps. Give queue:NAME or app:NAME."))
    if bool(given.get("cause")) != (given["kind"] == Kind.FAIL_AT_ONCE):
        raise Invalid(FieldError("cause", f"Give a cause with the kind {Kind.FAIL_AT_ONCE}, and with no other."))
    return given | {"cause": given.get("cause") or 0}, scope_to_edit(actor, given["scope"]).queue
