"""Deleting a queue, which takes a look at everything that could name it."""

from collections.abc import Iterator, Mapping
from typing import Any

from django.db import transaction

from apps.accounts.models import Role
from apps.accounts.permissions import Actor
from apps.audit import services as audit
from apps.catalog.models import App
from apps.common.lookups import find, in_subtree
from apps.configuration.services import policies
from apps.jobs.models import UNFINISHED, Job, Task
from apps.policies.models import Policy
from apps.queues.models import Queue
from apps.schedules.models import Schedule
from apps.workflows.models import Run, Step, Workflow
from controlplane.core.parsing.errors import Conflict
from controlplane.core.parsing.names import DEFAULT_QUEUE
from controlplane.core.policy.keys import KEYS, RULES

_KEYS = ("retry.reput_queues", RULES)


@transaction.atomic
def delete_queue(actor: Actor, name: str) -> None:
    actor.require(Role.OPERATOR, "delete a queue")
    queue = find(Queue.objects.select_for_update(), name=name)
    if uses := list(_uses(name)):
        raise Conflict(f"Queue {name} cannot be deleted: {'; '.join(uses[:10])}.", "in_use")
    # Emptied, not deleted: the revisions stay, and a new queue of this name starts clean.
    scope = f"queue:{name}"
    emptied = {"unset": list(policies.read(scope).own.values), "locked": [], "comment": "The queue was deleted."}
    policies.change(actor, scope, emptied)
    queue.delete()
    audit.record(actor, "queue.delete", scope)


def _uses(name: str) -> Iterator[str]:
    if name == DEFAULT_QUEUE:
        yield "it is the default queue"
    if child := Queue.objects.filter(in_subtree(name, "name")).exclude(name=name).order_by("name").first():
        yield f"it holds queue {child.name}"
    unfinished = Job.objects.filter(state__in=UNFINISHED)
    moved_here = Task.objects.filter(queue=name, job__in=unfinished)
    if job_id := (
        unfinished.filter(queue=name).values_list("id", flat=True).first()
        or moved_here.values_list("job_id", flat=True).first()
    ):
        yield f"job {job_id} is not finished"
    for app in App.objects.filter(archived=False, definition__spec__queue=name):
        yield f"app {app.name} names it"
    for whose, job in _stored_jobs():
        if job.get("queue") == name:
            yield f"{whose} names it"
        yield from _naming(name, whose, job.get("policy", {}))
    others = Policy.objects.filter(values__has_any_keys=_KEYS).exclude(scope=f"queue:{name}")
    for policy in others.exclude(scope__startswith="job:"):
        yield from _naming(name, policy.scope, policy.values)
    for job_id, values in unfinished.filter(policy__has_any_keys=_KEYS).values_list("id", "policy").iterator():
        if uses := _naming(name, f"job:{job_id}", values):
            yield from uses
            return


def _stored_jobs() -> Iterator[tuple[str, dict[str, Any]]]:
    """The submissions that are kept for later, each after whose it is."""
    for schedule in Schedule.objects.filter(workflow=None):
        yield f"schedule {schedule}", schedule.job
    for workflow in Workflow.objects.iterator(chunk_size=20):
        for step in workflow.steps:
            yield f"step {step['name']} of workflow {workflow}", step
    for waiting in Step.objects.filter(run__state=Run.State.RUNNING, state=Step.State.PENDING).iterator():
        yield str(waiting), waiting.spec


def _naming(queue: str, scope: str, values: Mapping[str, Any]) -> list[str]:
    return [f"{key} of {scope} names it" for key in _KEYS if queue in KEYS[key].kind.queues_in(values.get(key, []))]
