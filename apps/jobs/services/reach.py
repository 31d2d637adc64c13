"""What it takes to have a stored submission run: the job of a schedule, or the steps of a workflow."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from django.core.exceptions import PermissionDenied

from apps.accounts.models import Role
from apps.accounts.permissions import Actor
from apps.catalog.models import App
from apps.catalog.permissions import may_use
from apps.jobs.models import Job
from controlplane.core.parsing import names, values
from controlplane.core.parsing.errors import BadValue
from controlplane.core.policy.keys import KEYS

Stored = Mapping[str, Any]


def require_reach(actor: Actor, deed: str, submissions: Sequence[Stored]) -> None:
    """The scheduler submits them unchecked, so the actor must be able to use their apps, re-puts and dependencies.

    The caller checks the role on the queues that they are submitted to.
    """
    if actor.has(Role.SUBMITTER):
        return
    calls = [call for each in submissions for call in (each, each.get("driver")) if call]
    for app in App.objects.filter(name__in={names.app(call["app"]) for call in calls}).select_related("definition"):
        if not may_use(actor, app):
            raise PermissionDenied(f"It takes the submitter role on the queue of app {app} to {deed}.")
    for queue in sorted({queue for each in submissions for queue in _reput_queues(each)}):
        actor.require_role(Role.SUBMITTER, deed, queue)
    try:
        parents = {_parent(link) for each in submissions for link in values.sequence(each.get("depends_on") or [])}
    except BadValue:  # a reference, which may turn out to be any job
        raise PermissionDenied(f"It takes a cluster-wide role to {deed}, since a reference gives depends_on.") from None
    usable = Job.objects.filter(actor.access(Role.SUBMITTER).rows(app=None), id__in=parents)
    for parent in sorted(parents.difference(usable.values_list("id", flat=True))):
        raise PermissionDenied(f"It takes the submitter role on the queue of job {parent} to {deed}.")


def _reput_queues(submission: Stored) -> Iterator[str]:
    for name, value in values.mapping(submission.get("policy") or {}).items():
        yield from KEYS[name].kind.queues_in(KEYS[name].read(value))


def _parent(link: Any) -> int:
    return values.integer(values.mapping(link).get("job"), 1, 2**62)
