"""Whose an app is. One whose queue is granted to a team belongs with that queue, and any other is shared."""

from django.db.models import QuerySet, TextField
from django.db.models.fields.json import KeyTextTransform
from django.db.models.functions import Cast

from apps.accounts.models import Grant, Role
from apps.accounts.permissions import Access, Actor
from apps.catalog.models import AD_HOC, App
from controlplane.core.parsing import names


def owning_queue(app: App) -> str:
    """Empty for a shared app, so that a role on it is a cluster-wide one."""
    queue = app.definition.parsed.queue
    is_granted = queue != names.DEFAULT_QUEUE and Grant.objects.filter(queue__in=names.lineage(queue)).exists()
    return queue if is_granted else ""


def _owning_queues() -> dict[str, str]:
    """As `owning_queue`, by app. It leaves out the ad hoc app, whose definition is that of someone's job."""
    granted = set(Grant.objects.values_list("queue", flat=True))
    default_queue = Cast(KeyTextTransform("queue", "definition__spec"), TextField())
    apps = App.objects.exclude(name=AD_HOC).values_list("name", default_queue)
    return {
        app: "" if queue == names.DEFAULT_QUEUE or granted.isdisjoint(names.lineage(queue)) else queue
        for app, queue in apps
    }


def apps_within(access: Access) -> QuerySet[App]:
    apps = App.objects.filter(access.rows(queue=None, app="name"))
    if access.queues is None:
        return apps
    owners = _owning_queues() if access.queues else {}
    return apps.filter(name__in=[app for app, queue in owners.items() if not queue or access.has_queue(queue)])


def visible_apps(actor: Actor) -> QuerySet[App]:
    return apps_within(actor.access())


def may_see(actor: Actor, app: App) -> bool:
    """As `visible_apps`, without reading them all."""
    if actor.has(Role.VIEWER):
        return True
    return app.name != AD_HOC and (actor.has(Role.VIEWER, app.definition.parsed.queue) or not owning_queue(app))


def may_use(actor: Actor, app: App) -> bool:
    """A team's app may carry its secrets, so to see it is not enough to run it, even in one's own queue."""
    if actor.has(Role.SUBMITTER, app.definition.parsed.queue):
        return True
    return actor.has_anywhere(Role.SUBMITTER) and not owning_queue(app)


def require_use(actor: Actor, app: App) -> None:
    if not may_use(actor, app):
        actor.require_role(Role.SUBMITTER, f"submit to app {app}", app.definition.parsed.queue)


def apps_with_role(actor: Actor, role: Role, or_shared: bool = False) -> set[str]:
    """The names of those on whose owning queue the actor has the role. For the buttons of a list."""
    owners = _owning_queues() if actor.has_anywhere(role) else {}
    return {app for app, queue in owners.items() if actor.has(role, queue) or (or_shared and not queue)}
