"""What would go on submitting to an app, and be refused, if it were archived."""

from typing import NamedTuple

from django.db.models import Q, QuerySet

from apps.schedules.models import Schedule
from apps.workflows.models import Run, Step, Workflow


class Uses(NamedTuple):
    schedules: list[str]
    workflows: list[str]
    runs: QuerySet[Step, int]  # those with a step of the app that has yet to start


def uses_of(app: str) -> Uses:
    """Of every team, so it is for admins."""
    workflows = [name for name, apps in Workflow.objects.order_by("name").values_list("name", "apps") if app in apps]
    schedules = Schedule.objects.filter(Q(job__app=app) | Q(job__driver__app=app) | Q(workflow__in=workflows))
    waiting = Step.objects.filter(run__state=Run.State.RUNNING, state=Step.State.PENDING, app=app)
    return Uses(
        list(schedules.order_by("name").values_list("name", flat=True)),
        workflows,
        waiting.order_by("run").values_list("run", flat=True).distinct(),
    )
