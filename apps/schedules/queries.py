from django.db.models import QuerySet, TextField
from django.db.models.fields.json import KT
from django.db.models.functions import Cast

from apps.accounts.models import Role
from apps.accounts.permissions import Actor
from apps.schedules.models import Schedule
from apps.workflows.queries.runs import queues_of, target_of, workflows_with_role


def schedules_with_role(actor: Actor, role: Role) -> set[str]:
    """The names of those on all of whose queues and apps the actor has it."""
    access = actor.access(role)
    app, queue = (Cast(KT(f"job__{field}"), TextField()) for field in ("app", "queue"))
    of_jobs = {name: [own] for name, *own in Schedule.objects.filter(workflow=None).values_list("name", app, queue)}
    found = {name for name, [queue] in queues_of(of_jobs).items() if access.includes(queue, of_jobs[name][0][0])}
    of_workflows = Schedule.objects.filter(workflow__in=workflows_with_role(actor, role))
    return found.union(of_workflows.values_list("name", flat=True))


def visible_schedules(actor: Actor) -> QuerySet[Schedule]:
    if actor.access().is_everything:
        return Schedule.objects.all()
    return Schedule.objects.filter(name__in=schedules_with_role(actor, Role.VIEWER))


def queues_of_schedule(schedule: Schedule) -> set[str]:
    targets = schedule.workflow.targets if schedule.workflow else [target_of(schedule.job)]
    return queues_of({schedule.name: targets})[schedule.name]


def with_workflows(schedules: QuerySet[Schedule]) -> QuerySet[Schedule]:
    """For their warnings, in one query."""
    return schedules.select_related("workflow").defer("workflow__steps")
