"""An app's versions, and what changed from one to the next."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from django.db.models import Q, QuerySet
from django.http import Http404

from apps.catalog.models import App, Definition
from apps.common.lookups import find
from controlplane.core.commands.app_changes import Change, differences


class Version(NamedTuple):
    definition: Definition
    changes: list[Change]


def default_queues(apps: Collection[str]) -> dict[str, str]:
    """By app, as they are now."""
    return {
        app.name: app.definition.parsed.queue for app in App.objects.filter(name__in=apps).select_related("definition")
    }


def versions_of(app: str) -> QuerySet[Definition]:
    return Definition.objects.filter(app_name=app, number__isnull=False)


def find_version(app: str, number: int) -> Definition:
    latest = find(App.objects.select_related("definition"), name=app).definition.number or 0
    if not 1 <= number <= latest:
        raise Http404(f"App {app} has no version {number}." + f" Its latest is {latest}." * bool(latest))
    return versions_of(app).get(number=number)


def with_changes(definitions: Sequence[Definition]) -> list[Version]:
    """Each version with what it changed in the one before it."""
    known = {(each.app_name, each.number): each.fields for each in definitions}
    earlier = [(each.app_name, (each.number or 0) - 1) for each in definitions]
    if missing := [Q(app_name=app, number=number) for app, number in earlier if number and (app, number) not in known]:
        stored = Definition.objects.filter(Q(*missing, _connector=Q.OR))
        known |= {(each.app_name, each.number): each.fields for each in stored}
    return [
        Version(each, differences(known.get(key, {}), each.fields))
        for each, key in zip(definitions, earlier, strict=True)
    ]
