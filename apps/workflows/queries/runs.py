"""Finding workflows and runs."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from django.db.models import Exists, OuterRef, QuerySet

from apps.accounts.models import Role
from apps.accounts.permissions import Actor
from apps.catalog.models import App
from apps.catalog.queries import default_queues
from apps.workflows.models import Run, Step, Workflow
from controlplane.core.parsing import names


def target_of(submission: Mapping[str, Any]) -> tuple[str, str]:
    """Its app, and its queue if it gives one."""
    return names.app(submission["app"]), names.queue(submission["queue"]) if submission.get("queue") else ""


def queues_of(targets: Mapping[str, Collection[Sequence[str]]]) -> dict[str, set[str]]:
    """The queues that each list of targets goes to now, in one query."""
    defaults = default_queues({app for own in targets.values() for app, queue in own if not queue})
    return {name: {queue or defaults[app] for app, queue in own} for name, own in targets.items()}


def queues_of_workflow(workflow: Workflow) -> set[str]:
    return queues_of({workflow.name: workflow.targets})[workflow.name]


def has_role_on(actor: Actor, role: Role, work: Workflow | Run) -> bool:
    """On the queues of all its steps."""
    if actor.has(role):
        return True
    queues = queues_of_run(work) if isinstance(work, Run) else queues_of_workflow(work)
    return all(actor.has(role, queue) for queue in queues)


def workflows_with_role(actor: Actor, role: Role) -> set[str]:
    """The names of those on all of whose queues and apps the actor has it."""
    access, listed = actor.access(role), list(Workflow.objects.values_list("name", "apps", "targets"))
    queues = queues_of({name: targets for name, _, targets in listed if access.queues is not None})
    return {
        name
        for name, apps, _ in listed
        if all(map(access.has_app, apps)) and all(map(access.has_queue, queues.get(name, ())))
    }


def visible_workflows(actor: Actor) -> QuerySet[Workflow]:
    """Those whose steps the actor may all see."""
    if actor.access().is_everything:
        return Workflow.objects.all()
    return Workflow.objects.filter(name__in=workflows_with_role(actor, Role.VIEWER))


def visible_runs(actor: Actor, role: Role = Role.VIEWER) -> QuerySet[Run]:
    if (access := actor.access(role)).is_everything:
        return Run.objects.all()
    return Run.objects.exclude(Exists(Step.objects.filter(run=OuterRef("pk")).exclude(access.rows())))


def queues_of_run(run: Run) -> set[str]:
    return set(run.steps.values_list("queue", flat=True))


def unsuccessful(runs: Collection[int]) -> set[int]:
    """Those that go on or can be retried, and so need their jobs' results."""
    return set(Run.objects.filter(id__in=runs).exclude(state=Run.State.SUCCEEDED).values_list("id", flat=True))


def archived_apps() -> set[str]:
    return set(App.objects.filter(archived=True).values_list("name", flat=True))


def warnings_of(workflow: Workflow, archived: set[str]) -> list[str]:
    return [f"App {app} is archived, so its steps will fail." for app in workflow.apps if app in archived]
