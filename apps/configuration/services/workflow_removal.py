"""Deleting a workflow, which no schedule may still start."""

from django.db import transaction

from apps.accounts.permissions import Actor
from apps.audit import services as audit
from apps.schedules.models import Schedule
from apps.workflows.models import Workflow
from apps.workflows.queries.runs import queues_of_workflow
from apps.workflows.services.editing import lock_workflow, state_of
from controlplane.core.parsing.errors import Conflict


def schedules_of(workflow: Workflow) -> list[str]:
    return list(Schedule.objects.filter(workflow=workflow).order_by("name").values_list("name", flat=True)[:10])


@transaction.atomic
def delete_workflow(actor: Actor, name: str) -> None:
    workflow = lock_workflow(actor, name, "delete a workflow")
    if users := schedules_of(workflow):
        uses = "; ".join(f"schedule {schedule} starts it" for schedule in users)
        raise Conflict(f"Workflow {name} cannot be deleted: {uses}. Change or delete the schedule first.", "in_use")
    queues = queues_of_workflow(workflow)
    audit.record(actor, "workflow.delete", f"workflow:{name}", before=state_of(workflow), queue=queues)
    workflow.delete()
