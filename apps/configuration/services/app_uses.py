"""What goes on submitting to an app, and so may fail once that is changed or archived."""

from collections.abc import Collection, Iterator
from itertools import islice
from typing import NamedTuple

from django.db.models import Q, QuerySet

from apps.accounts.permissions import SYSTEM, Actor
from apps.catalog.queries import versions_of
from apps.jobs.services.reader import SubmissionReader
from apps.schedules.models import Schedule
from apps.schedules.queries import visible_schedules
from apps.workflows.models import Run, Step, Workflow
from apps.workflows.queries.runs import visible_workflows
from apps.workflows.services.checking import check_steps
from controlplane.core.parsing.errors import Invalid
from controlplane.core.parsing.values import same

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


def misfits(actor: Actor, apps: Collection[str]) -> list[str]:
    """Warnings of the schedules and workflows that the latest versions of these apps refuse."""
    if not (changed := set(filter(_takes_other_input, apps))):
        return []
    return [*islice(_of_schedules(actor, changed), _MOST_NAMED), *islice(_of_workflows(actor, changed), _MOST_NAMED)]


def _takes_other_input(app: str) -> bool:
    """Than its version before. Otherwise nothing is checked, since a schedule may hold very many items."""
    specs = [definition.parsed for definition in versions_of(app).order_by("-number")[:2]]
    latest, before = ([spec.parameters, spec.command, spec.concurrency] for spec in (specs[0], specs[-1]))
    return not same(latest, before)


def _of_schedules(actor: Actor, apps: set[str]) -> Iterator[str]:
    reader, using = SubmissionReader(SYSTEM), Q(job__app__in=apps) | Q(job__driver__app__in=apps)
    for schedule in visible_schedules(actor).filter(using).order_by("name").iterator(1):
        try:
            reader.job(schedule.job)
        except Invalid as invalid:
            yield f"Schedule {schedule} cannot run now. {invalid.errors[0]}"


def _of_workflows(actor: Actor, apps: set[str]) -> Iterator[str]:
    using = [name for name, own in visible_workflows(actor).values_list("name", "apps") if apps.intersection(own)]
    for workflow in Workflow.objects.filter(name__in=using).order_by("name").iterator(1):
        try:
            check_steps(SYSTEM, workflow.steps, workflow.parameters)
        except Invalid as invalid:
            for error in invalid.errors:
                position, _, field = error.field.partition(".")
                step = workflow.steps[int(position)]
                if apps & {step["app"], (step.get("driver") or {}).get("app")}:
                    yield f"Step {step['name']} of workflow {workflow} cannot run now. {field}: {error.message}"
                    break
