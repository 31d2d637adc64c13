"""What a scope's name refers to."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import Q, QuerySet, TextField, Value
from django.db.models.functions import Concat
from django.http import Http404

from apps.accounts.permissions import Access, Actor
from apps.catalog.models import App
from apps.catalog.permissions import apps_within, owning_queue
from apps.common.lookups import find, in_subtree
from apps.jobs.models import Job
from apps.jobs.queries.counts import jobs_within, queues_within
from apps.policies.models import Revision
from apps.queues.queries import visible_queues
from controlplane.core.parsing.errors import quote
from controlplane.core.policy.resolution import GLOBAL, scopes_for


@dataclass(frozen=True, slots=True)
class Scope:
    """What a policy is set on: everything, a queue, an app or a job."""

    name: str
    earlier: list[str]  # the scopes that it inherits from, in order
    app: str = ""
    job: Job | None = None
    queue: str = ""  # on which it takes a role to edit it; empty for the whole cluster

    def has_celery_tasks(self) -> bool:
        if self.job:
            return bool(self.job.definition.parsed.celery_task)
        apps = App.objects.filter(Q(name=self.app) if self.app else Q(archived=False))
        return self.name in scopes_with_celery_tasks(apps.select_related("definition"))


def scopes_with_celery_tasks(apps: Iterable[App]) -> set[str]:
    """By each app's own queue."""
    specs = {app.name: app.definition.parsed for app in apps if app.definition.spec.get("celery_task")}
    return {scope for name, spec in specs.items() for scope in scopes_for(spec.queue, name)}


def find_scope(actor: Actor, name: str) -> Scope:
    """A token that is held to other apps finds it too, and is then refused."""
    access = Access(actor.access().queues)
    kind, _, target = name.partition(":")
    if name == GLOBAL:
        return Scope(name, [])
    if kind == "queue":
        return Scope(name, scopes_for(find(visible_queues(actor), name=target).name)[:-1], queue=target)
    if kind == "app":
        # Shown under the app's own queue; a job sent elsewhere inherits from that queue instead.
        app = find(apps_within(access).select_related("definition"), name=target)
        return Scope(name, scopes_for(app.definition.parsed.queue), app.name, queue=owning_queue(app))
    if kind == "job" and re.fullmatch("[1-9][0-9]{0,17}", target):
        job = find(Job.objects.filter(access.rows()), id=int(target))
        return Scope(name, scopes_for(job.queue, job.app_id), job.app_id, job, job.queue)
    raise Http404(f"{quote(name)} is not a scope. Use global, queue:NAME, app:NAME or job:ID.")


def visible_revisions(access: Access) -> QuerySet[Revision]:
    """Without those of jobs."""
    revisions = Revision.objects.exclude(policy__scope__startswith="job:")
    if access.is_everything:
        return revisions
    of_queues = Access(access.queues and tuple(f"queue:{queue}" for queue in access.queues)).rows("policy__scope")
    apps = apps_within(access).values(scope=Concat(Value("app:"), "name", output_field=TextField()))
    return revisions.filter(
        Q(policy__scope=GLOBAL) | (Q(policy__scope__startswith="queue:") & of_queues) | Q(policy__scope__in=apps)
    )


def in_scope(scope: str, job: str = "") -> Q:
    """The condition for a scope's jobs, or with job="job__" for rows that belong to them."""
    kind, _, name = scope.partition(":")
    if kind == "queue":
        return in_subtree(name, f"{job}queue")
    return Q(**{f"{job}app": name}) if kind == "app" else Q(**{f"{job}id": int(name)}) if kind == "job" else Q()


def visible_in_scope(scope: str, access: Access, job: str = "") -> Q:
    """As `in_scope`, for a reader. It names the queues, so that the database can tell how many rows it will find."""
    kind, _, name = scope.partition(":")
    own = Q(**{f"{job}queue__in": queues_within(name)}) if kind == "queue" else in_scope(scope, job)
    return own & jobs_within(access, job)
