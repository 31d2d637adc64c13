"""What a scope's name refers to."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import Q
from django.http import Http404

from apps.catalog.models import App
from apps.common.lookups import find, in_subtree
from apps.jobs.models import Job
from apps.queues.models import Queue
from controlplane.core.parsing.errors import quote
from controlplane.core.policy.resolution import GLOBAL, scopes_for


@dataclass(frozen=True, slots=True)
class Scope:
    """What a policy is set on: everything, a queue, an app or a job."""

    name: str
    earlier: list[str]  # the scopes that it inherits from, in order
    app: str = ""
    job: Job | None = None

    def has_celery_tasks(self) -> bool:
        if self.job:
            return bool(self.job.definition.parsed.celery_task)
        apps = App.objects.filter(Q(name=self.app) if self.app else Q(archived=False))
        return self.name in scopes_with_celery_tasks(apps.select_related("definition"))


def scopes_with_celery_tasks(apps: Iterable[App]) -> set[str]:
    """By each app's own queue."""
    specs = {app.name: app.definition.parsed for app in apps if app.definition.spec.get("celery_task")}
    return {scope for name, spec in specs.items() for scope in scopes_for(spec.queue, name)}


def find_scope(name: str) -> Scope:
    kind, _, target = name.partition(":")
    if name == GLOBAL:
        return Scope(name, [])
    if kind == "queue":
        return Scope(name, scopes_for(find(Queue.objects.all(), name=target).name)[:-1])
    if kind == "app":
        # Shown under the app's own queue; a job sent elsewhere inherits from that queue instead.
        app = find(App.objects.select_related("definition"), name=target)
        return Scope(name, scopes_for(app.definition.parsed.queue), app.name)
    if kind == "job" and re.fullmatch("[1-9][0-9]{0,17}", target):
        job = find(Job.objects.all(), id=int(target))
        return Scope(name, scopes_for(job.queue, job.app_id), job.app_id, job)
    raise Http404(f"{quote(name)} is not a scope. Use global, queue:NAME, app:NAME or job:ID.")


def in_scope(scope: str, job: str = "") -> Q:
    """The condition for a scope's jobs, or with job="job__" for rows that belong to them."""
    kind, _, name = scope.partition(":")
    if kind == "queue":
        return in_subtree(name, f"{job}queue")
    return Q(**{f"{job}app": name}) if kind == "app" else Q(**{f"{job}id": int(name)}) if kind == "job" else Q()
