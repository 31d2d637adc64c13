"""Finding workflows and runs."""

from collections.abc import Collection

from django.db.models import Exists, OuterRef, QuerySet

from apps.accounts.permissions import Actor
from apps.catalog.models import App
from apps.workflows.models import Run, Step, Workflow


def visible_workflows(actor: Actor) -> QuerySet[Workflow]:
    """A token that is held to some apps sees those that run no other."""
    if not actor.apps:
        return Workflow.objects.all()
    listed = Workflow.objects.values_list("name", "apps")
    return Workflow.objects.filter(name__in=[name for name, apps in listed if set(apps) <= set(actor.apps)])


def visible_runs(actor: Actor) -> QuerySet[Run]:
    others = Step.objects.filter(run=OuterRef("pk")).exclude(app__in=actor.apps)
    return Run.objects.exclude(Exists(others)) if actor.apps else Run.objects.all()


def unsuccessful(runs: Collection[int]) -> set[int]:
    """Those that go on or can be retried, and so need their jobs' results."""
    return set(Run.objects.filter(id__in=runs).exclude(state=Run.State.SUCCEEDED).values_list("id", flat=True))


def archived_apps() -> set[str]:
    return set(App.objects.filter(archived=True).values_list("name", flat=True))


def warnings_of(workflow: Workflow, archived: set[str]) -> list[str]:
    return [f"App {app} is archived, so its steps will fail." for app in workflow.apps if app in archived]
