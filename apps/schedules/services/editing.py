from typing import Any

from django.db import IntegrityError, transaction
from django.utils import timezone

from apps.accounts.models import Role
from apps.accounts.permissions import Actor
from apps.audit import services as audit
from apps.common.inputs import without
from apps.common.lookups import find
from apps.jobs.services import submission
from apps.schedules.models import Schedule
from apps.schedules.queries import queues_of_schedule, visible_schedules
from apps.schedules.serializers import ScheduleInput, ScheduleSerializer
from apps.schedules.services.roles import find_own, has_work_of_others, require_for_schedule, require_to_replace
from apps.workflows.models import Workflow
from apps.workflows.queries.runs import visible_workflows
from controlplane.core.cron import due_time, times
from controlplane.core.parsing.errors import Conflict, FieldErrors, quote, suggest
from controlplane.core.parsing.values import same

DEFAULTS: dict[str, Any] = {"timezone": "UTC", "overlap": Schedule.Overlap.SKIP.value, "enabled": True}
FIELDS = tuple(ScheduleInput().fields)
_READ_ONLY = set(ScheduleSerializer.Meta.fields) - set(FIELDS)


def create_schedule(actor: Actor, data: object) -> Schedule:
    actor.require_anywhere(Role.OPERATOR, "make a schedule")
    schedule = Schedule(**DEFAULTS, job={})
    _edit(actor, schedule, data)
    require_for_schedule(actor, "make this schedule", schedule)
    if has_work_of_others(actor, schedule.name):
        raise _name_taken(schedule.name)
    try:
        with transaction.atomic():
            _hold_workflow(schedule)
            schedule.save(force_insert=True)
            when, queues = f"{schedule.cron} in {schedule.timezone}", queues_of_schedule(schedule)
            audit.record(actor, "schedule.make", f"schedule:{schedule}", when, after=schedule.definition, queue=queues)
    except IntegrityError:
        if not visible_schedules(actor).filter(name=schedule.name).exists():
            raise _name_taken(schedule.name) from None
        raise Conflict(
            f"Schedule {schedule} exists already. Choose another name, or change that one.", "exists"
        ) from None
    return schedule


def _name_taken(name: str) -> Conflict:
    return Conflict(
        f"The name {name} is taken, since all teams share the names of schedules. Choose another.", "exists"
    )


@transaction.atomic
def change_schedule(actor: Actor, name: str, data: object) -> Schedule:
    schedule = find_own(actor, name, "change a schedule", lock=True)
    before, queues = schedule.definition, queues_of_schedule(schedule)
    if changed := _edit(actor, schedule, data):
        if schedule.enabled or changed != ["enabled"]:
            require_for_schedule(actor, "change this schedule", schedule)
        if schedule.enabled and schedule.overlap == Schedule.Overlap.REPLACE:
            require_to_replace(actor, "change this schedule", schedule)
        _hold_workflow(schedule)
        schedule.save()
        after, queues = schedule.definition, queues | queues_of_schedule(schedule)
        audit.record(
            actor, "schedule.change", f"schedule:{name}", ", ".join(changed), before=before, after=after, queue=queues
        )
    return schedule


@transaction.atomic
def delete_schedule(actor: Actor, name: str) -> None:
    schedule = find_own(actor, name, "delete a schedule")
    queues = queues_of_schedule(schedule)
    audit.record(actor, "schedule.delete", f"schedule:{name}", before=schedule.definition, queue=queues)
    schedule.delete()


def _edit(actor: Actor, schedule: Schedule, data: object) -> list[str]:
    errors = FieldErrors()
    # An expression that is stored may be sent back, even one that would be refused if it were new.
    is_same = schedule.cron and isinstance(data, dict) and str(data.get("cron")).split() == schedule.cron.split()
    unread = {*_READ_ONLY, "cron"} if is_same else _READ_ONLY
    given = ScheduleInput.read(without(data, *unread), errors, partial=bool(schedule.name))
    if schedule.name and given.get("name", schedule.name) != schedule.name:
        errors.add("name", "A schedule cannot be renamed. Make a new one.")
    before = schedule.definition
    _edit_work(actor, schedule, {field: given.pop(field) for field in ("job", "workflow") if field in given}, errors)
    errors.raise_any()
    vars(schedule).update(given)
    changed = [field for field, value in schedule.definition.items() if not same(value, before[field])]
    if {"cron", "timezone", "enabled"}.intersection(changed):
        schedule.next_at = times.after(schedule.cron, schedule.timezone, timezone.now()) if schedule.enabled else None
    schedule.is_failing &= not changed
    return changed


def _edit_work(actor: Actor, schedule: Schedule, given: dict[str, Any], errors: FieldErrors) -> None:
    """A job takes the place of a workflow, and the reverse. What stays the same is not checked again."""
    job, workflow = given.get("job"), given.get("workflow")
    if job and workflow:
        errors.add("workflow", "A schedule starts a job or a workflow. Give only one of the two.")
    elif workflow:
        if not same(workflow, schedule.definition["workflow"]):
            _set_workflow(actor, schedule, workflow, errors)
    elif job:
        if not same(job, schedule.job):
            _set_job(actor, schedule, job, errors)
    elif not any(error.field.partition(".")[0] in ("job", "workflow") for error in errors.found):
        left = schedule.definition | given
        if not (left["job"] or left["workflow"]):
            errors.add("job", "This field is required, unless the schedule starts a workflow.", "required")


def _set_job(actor: Actor, schedule: Schedule, job: dict[str, Any], errors: FieldErrors) -> None:
    for field in ("not_before", "depends_on"):
        if job.get(field):
            errors.add(f"job.{field}", "A schedule's job cannot have this.")
    with errors.at("job"):
        schedule.job, schedule.workflow, schedule.params = submission.checked(actor, job), None, {}


def _set_workflow(actor: Actor, schedule: Schedule, given: dict[str, Any], errors: FieldErrors) -> None:
    name, workflows, now = given["name"], visible_workflows(actor), timezone.now()
    if not (workflow := workflows.filter(name=name).defer("steps").first()):
        known = workflows.values_list("name", flat=True)[:1000]
        errors.add("workflow", f"There is no workflow {quote(name)}.{suggest(name, known)}")
        return
    schedule.job, schedule.workflow, schedule.params = {}, workflow, given["params"]
    with errors.at(""):
        read = schedule.params_at(now)
        # Each value in its stored form, unless it holds a placeholder. Defaults are not filled in: they may change.
        schedule.params = {
            key: read[key] if same(value, due_time.fill(value, now, schedule.timezone)) else value
            for key, value in schedule.params.items()
        }


def _hold_workflow(schedule: Schedule) -> None:
    """So that it is not deleted before the commit."""
    if schedule.workflow_id:
        find(Workflow.objects.select_for_update(no_key=True).only("name"), name=schedule.workflow_id)
