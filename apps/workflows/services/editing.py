from typing import Any

from django.db import IntegrityError, transaction

from apps.accounts.models import Role
from apps.accounts.permissions import Actor
from apps.audit import services as audit
from apps.common.inputs import without
from apps.common.lookups import find
from apps.workflows.models import Workflow
from apps.workflows.queries.runs import queues_of_workflow, target_of, visible_workflows
from apps.workflows.serializers import WorkflowInput, WorkflowSerializer
from apps.workflows.services.checking import check_steps, require_for_workflow
from controlplane.core.parsing.errors import Conflict, FieldErrors
from controlplane.core.parsing.values import same

DEFAULTS: dict[str, Any] = {"description": "", "parameters": {}}
FIELDS = tuple(WorkflowInput().fields)
_READ_ONLY = set(WorkflowSerializer.Meta.fields) - set(FIELDS)


def create_workflow(actor: Actor, data: object) -> Workflow:
    actor.require_anywhere(Role.OPERATOR, "make a workflow")
    workflow = Workflow()
    _edit(actor, workflow, data)
    require_for_workflow(actor, Role.OPERATOR, "make this workflow", workflow)
    try:
        with transaction.atomic():
            workflow.save(force_insert=True)
            details, after, queues = {"apps": workflow.apps}, state_of(workflow), queues_of_workflow(workflow)
            audit.record(actor, "workflow.make", f"workflow:{workflow}", details, after=after, queue=queues)
    except IntegrityError:
        if not visible_workflows(actor).filter(name=workflow.name).exists():
            why = f"The name {workflow} is taken, since all teams share the names of workflows. Choose another."
            raise Conflict(why, "exists") from None
        raise Conflict(
            f"Workflow {workflow} exists already. Choose another name, or change that one.", "exists"
        ) from None
    return workflow


@transaction.atomic
def change_workflow(actor: Actor, name: str, data: object) -> Workflow:
    """Runs that have started keep the steps that they have."""
    workflow = lock_workflow(actor, name, "change a workflow")
    before, queues = state_of(workflow), queues_of_workflow(workflow)
    if changed := _edit(actor, workflow, data):
        require_for_workflow(actor, Role.OPERATOR, "change this workflow", workflow)
        workflow.save()
        after, queues = state_of(workflow), queues | queues_of_workflow(workflow)
        audit.record(
            actor, "workflow.change", f"workflow:{name}", ", ".join(changed), before=before, after=after, queue=queues
        )
    return workflow


def state_of(workflow: Workflow) -> dict[str, Any]:
    """For the audit log. The steps go by name, so that it keeps only those that change."""
    steps = {step["name"]: step for step in workflow.steps}
    return audit.fields_of(workflow, "description", "parameters") | {"steps": steps, "order": list(steps)}


def lock_workflow(actor: Actor, name: str, deed: str) -> Workflow:
    actor.require_anywhere(Role.OPERATOR, deed)
    workflow = find(visible_workflows(actor).select_for_update(), name=name)
    actor.require_on_all(Role.OPERATOR, deed, queues_of_workflow(workflow))
    return workflow


def _edit(actor: Actor, workflow: Workflow, data: object) -> list[str]:
    errors = FieldErrors()
    given = WorkflowInput.read(without(data, *_READ_ONLY), errors, partial=bool(workflow.name))
    if workflow.name and given.get("name", workflow.name) != workflow.name:
        errors.add("name", "A workflow cannot be renamed. Make a new one.")
    changed = [field for field, value in given.items() if not same(value, getattr(workflow, field))]
    vars(workflow).update(given)
    if workflow.steps is not None and {"steps", "parameters"}.intersection(changed):
        are_known = not any(error.field.startswith("parameters") for error in errors.found)
        with errors.at("steps"):
            workflow.apps = check_steps(actor, workflow.steps, workflow.parameters if are_known else None)
            workflow.targets = sorted(set(map(target_of, workflow.steps)))
    errors.raise_any()
    return changed
