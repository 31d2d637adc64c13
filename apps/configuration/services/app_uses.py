"""What goes on submitting to an app, and so may fail once that is changed or archived."""

from collections.abc import Collection, Iterator
from itertools import islice
from typing import NamedTuple

from django.db.models import Q, QuerySet

from apps.accounts.permissions import SYSTEM
from apps.jobs.services.reader import SubmissionReader
from apps.schedules.models import Schedule
from apps.workflows.models import Run, Step, Workflow
from apps.workflows.services.checking import check_steps
from controlplane.core.parsing.errors import Invalid

_MOST_NAMED = 20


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


def misfits(apps: Collection[str]) -> list[str]:
    """Warnings of the schedules and workflows that these apps would now refuse. Of every team, so it is for admins."""
    return [*islice(_of_schedules(apps), _MOST_NAMED), *islice(_of_workflows(apps), _MOST_NAMED)] if apps else []


def _of_schedules(apps: Collection[str]) -> Iterator[str]:
    reader, using = SubmissionReader(SYSTEM), Q(job__app__in=apps) | Q(job__driver__app__in=apps)
    for schedule in Schedule.objects.filter(using).order_by("name").iterator(1):  # one may hold very many items
        try:
            reader.job(schedule.job)
        except Invalid as invalid:
            yield f"Schedule {schedule} will fail until it is changed. {invalid.errors[0]}"


def _of_workflows(apps: Collection[str]) -> Iterator[str]:
    using = [name for name, own in Workflow.objects.values_list("name", "apps") if not set(own).isdisjoint(apps)]
    for workflow in Workflow.objects.filter(name__in=using).order_by("name").iterator(1):
        try:
            check_steps(SYSTEM, workflow.steps, workflow.parameters)
        except Invalid as invalid:
            position, _, field = invalid.errors[0].field.partition(".")
            step, why = workflow.steps[int(position)]["name"], invalid.errors[0].message
            yield f"Workflow {workflow} will fail at step {step} until it is changed. {field}: {why}"
