"""What it takes to change or run a schedule."""

from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet

from apps.accounts.models import Role
from apps.accounts.permissions import Actor
from apps.common.lookups import find
from apps.jobs.models import UNFINISHED, Job
from apps.jobs.services.reach import require_reach
from apps.schedules.models import Schedule
from apps.schedules.queries import queues_of_schedule, visible_schedules
from apps.workflows.models import Run, Step
from apps.workflows.queries.runs import visible_runs


def find_own(actor: Actor, name: str, deed: str, lock: bool = False) -> Schedule:
    """One on whose queues the actor is an operator. That is enough to pause or delete it."""
    actor.require_anywhere(Role.OPERATOR, deed)
    visible: QuerySet[Schedule] = visible_schedules(actor)
    schedule = find(visible.select_for_update() if lock else visible, name=name)
    if not actor.has(Role.OPERATOR):
        actor.require_on_all(Role.OPERATOR, deed, queues_of_schedule(schedule))
    return schedule


def require_for_schedule(actor: Actor, deed: str, schedule: Schedule) -> None:
    """To have it start work, the actor must also be able to use all else that this reaches."""
    if not actor.has(Role.OPERATOR):
        actor.require_on_all(Role.OPERATOR, deed, queues_of_schedule(schedule))
        require_reach(actor, deed, schedule.workflow.steps if schedule.workflow else [schedule.job])


def require_to_replace(actor: Actor, deed: str, schedule: Schedule) -> None:
    """Its earlier work stays where it was when the schedule or its app moves to another queue."""
    if actor.has(Role.OPERATOR):
        return
    jobs = Job.objects.filter(id__in=schedule.latest_jobs, state__in=UNFINISHED)
    steps = Step.objects.filter(run__schedule=schedule.name, run__schedule__gt="", run__state=Run.State.RUNNING)
    own = actor.access(Role.OPERATOR).rows(app=None)
    if jobs.exclude(own).exists() or steps.exclude(own).exists():
        raise PermissionDenied(
            f"It takes the operator role on the queues of its earlier work to {deed} with overlap replace. "
            "Wait for that work to end, or choose another overlap."
        )


def has_work_of_others(actor: Actor, name: str) -> bool:
    """Left by a deleted schedule. A new one of that name would wait for it, or cancel it."""
    if actor.has(Role.OPERATOR):
        return False
    access = actor.access(Role.OPERATOR)
    runs = Run.objects.filter(schedule=name, schedule__gt="").exclude(state=Run.State.SUCCEEDED)
    stopping = Job.objects.filter(schedule=name, is_stopping=True).exclude(access.rows(app=None))
    return stopping.exists() or runs.exclude(id__in=visible_runs(actor, Role.OPERATOR)).exists()
