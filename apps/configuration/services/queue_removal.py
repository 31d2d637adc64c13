"""Deleting a queue, which takes a look at everything that could name it."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import QuerySet

from apps.accounts.models import Team
from apps.accounts.permissions import Actor
from apps.accounts.queries import visible_teams
from apps.audit import services as audit
from apps.catalog.models import App
from apps.catalog.permissions import visible_apps
from apps.common.lookups import in_subtree
from apps.configuration.services import policies
from apps.jobs.models import UNFINISHED, Job, Task
from apps.jobs.services.operations import visible_jobs
from apps.policies.models import Policy
from apps.queues.models import Queue
from apps.queues.queries import visible_queues
from apps.queues.services import lock_queue, state_of
from apps.schedules.models import Schedule
from apps.schedules.queries import visible_schedules
from apps.workflows.models import Run, Step, Workflow
from apps.workflows.queries.runs import visible_runs, visible_workflows
from controlplane.core.parsing.errors import Conflict
from controlplane.core.parsing.names import DEFAULT_QUEUE
from controlplane.core.policy.keys import KEYS, RULES

_KEYS = ("retry.reput_queues", RULES)
_HIDDEN = "something that you may not see uses it"
_VISIBLE: dict[str, Callable[[Actor], QuerySet[Any]]] = {
    "app": visible_apps,
    "job": visible_jobs,
    "queue": visible_queues,
    "run": visible_runs,
    "schedule": visible_schedules,
    "team": visible_teams,
    "workflow": visible_workflows,
}


@transaction.atomic
def delete_queue(actor: Actor, name: str) -> None:
    queue = lock_queue(actor, name, "delete a queue")
    if uses := obstacles(actor, name):
        raise Conflict(f"Queue {name} cannot be deleted: {'; '.join(use.phrase for use in uses)}.", "in_use")
    # Emptied, not deleted: the revisions stay, and a new queue of this name starts clean.
    scope = f"queue:{name}"
    emptied = {"unset": list(policies.read(actor, scope).own.values), "locked": [], "comment": "The queue was deleted."}
    policies.change(actor, scope, emptied)
    audit.record(actor, "queue.delete", scope, before=state_of(queue), queue=name)
    queue.delete()


class Use(NamedTuple):
    phrase: str
    kind: str = "global"  # of what the phrase names,
    key: str = ""  # and its name or id


def obstacles(actor: Actor, name: str) -> list[Use]:
    """The first few things that keep a queue from being deleted."""
    told = (use if _may_see(actor, use.kind, use.key) else Use(_HIDDEN) for use in islice(_uses(name), 10))
    return list(dict.fromkeys(told))


def _may_see(actor: Actor, kind: str, key: str) -> bool:
    if kind == "global" or actor.access().is_everything:
        return True
    rows = _VISIBLE[kind](actor)
    return rows.filter(**{"name" if kind == "team" else "pk": key}).exists()


def _uses(name: str) -> Iterator[Use]:
    if name == DEFAULT_QUEUE:
        yield Use("it is the default queue")
    if child := Queue.objects.filter(in_subtree(name, "name")).exclude(name=name).order_by("name").first():
        yield Use(f"it holds queue {child.name}", "queue", child.name)
    for team in Team.objects.filter(grants__queue=name):
        yield Use(f"team {team} has a role on it", "team", team.name)
    unfinished = Job.objects.filter(state__in=UNFINISHED)
    moved_here = Task.objects.filter(queue=name, job__in=unfinished)
    if job_id := (
        unfinished.filter(queue=name).values_list("id", flat=True).first()
        or moved_here.values_list("job_id", flat=True).first()
    ):
        yield Use(f"job {job_id} is not finished", "job", str(job_id))
    for app in App.objects.filter(archived=False, definition__spec__queue=name):
        yield Use(f"app {app.name} names it", "app", app.name)
    for whose, job in _stored_jobs():
        if job.get("queue") == name:
            yield whose._replace(phrase=f"{whose.phrase} names it")
        yield from _naming(name, whose, job.get("policy", {}))
    others = Policy.objects.filter(values__has_any_keys=_KEYS).exclude(scope=f"queue:{name}")
    for policy in others.exclude(scope__startswith="job:"):
        yield from _naming(name, Use(policy.scope, *policy.scope.split(":")), policy.values)
    for job_id, values in unfinished.filter(policy__has_any_keys=_KEYS).values_list("id", "policy").iterator():
        if uses := _naming(name, Use(f"job:{job_id}", "job", str(job_id)), values):
            yield from uses
            return


def _stored_jobs() -> Iterator[tuple[Use, dict[str, Any]]]:
    """The submissions that are kept for later, each after whose it is."""
    for schedule in Schedule.objects.filter(workflow=None):
        yield Use(f"schedule {schedule}", "schedule", schedule.name), schedule.job
    for workflow in Workflow.objects.iterator(chunk_size=20):
        for step in workflow.steps:
            yield Use(f"step {step['name']} of workflow {workflow}", "workflow", workflow.name), step
    for waiting in Step.objects.filter(run__state=Run.State.RUNNING, state=Step.State.PENDING).iterator():
        yield Use(str(waiting), "run", str(waiting.run_id)), waiting.spec | {"queue": waiting.queue}


def _naming(queue: str, whose: Use, values: Mapping[str, Any]) -> list[Use]:
    keys = [key for key in _KEYS if queue in KEYS[key].kind.queues_in(values.get(key, []))]
    return [whose._replace(phrase=f"{key} of {whose.phrase} names it") for key in keys]
