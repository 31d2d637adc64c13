from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.utils import timezone

from apps.accounts.models import Role
from apps.accounts.permissions import Actor
from apps.audit import services as audit
from apps.common.inputs import without
from apps.common.lookups import find
from apps.jobs.services import submission
from apps.schedules.models import Schedule
from apps.schedules.serializers import ScheduleInput, ScheduleSerializer
from controlplane.core.cron import times
from controlplane.core.parsing.errors import Conflict, FieldErrors
from controlplane.core.parsing.values import same

DEFAULTS: dict[str, Any] = {"timezone": "UTC", "overlap": Schedule.Overlap.SKIP.value, "enabled": True}
FIELDS = tuple(ScheduleInput().fields)
_READ_ONLY = set(ScheduleSerializer.Meta.fields) - set(FIELDS)


def visible_schedules(actor: Actor) -> QuerySet[Schedule]:
    return Schedule.objects.filter(job__app__in=actor.apps) if actor.apps else Schedule.objects.all()


def create_schedule(actor: Actor, data: object) -> Schedule:
    actor.require_role(Role.OPERATOR, "make a schedule")
    schedule = Schedule(**DEFAULTS)
    _edit(actor, schedule, data)
    try:
        with transaction.atomic():
            schedule.save(force_insert=True)
            audit.record(actor, "schedule.make", f"schedule:{schedule}", f"{schedule.cron} in {schedule.timezone}")
    except IntegrityError:
        raise Conflict(f"Schedule {schedule} exists already. Change it with PATCH.", "exists") from None
    return schedule


@transaction.atomic
def change_schedule(actor: Actor, name: str, data: object) -> Schedule:
    actor.require_role(Role.OPERATOR, "change a schedule")
    schedule = find(visible_schedules(actor).select_for_update(), name=name)
    if changed := _edit(actor, schedule, data):
        schedule.save()
        audit.record(actor, "schedule.change", f"schedule:{schedule}", ", ".join(changed))
    return schedule


@transaction.atomic
def delete_schedule(actor: Actor, name: str) -> None:
    actor.require_role(Role.OPERATOR, "delete a schedule")
    find(visible_schedules(actor), name=name).delete()
    audit.record(actor, "schedule.delete", f"schedule:{name}")


def _edit(actor: Actor, schedule: Schedule, data: object) -> list[str]:
    errors = FieldErrors()
    # An expression that is stored may be sent back, even one that would be refused if it were new.
    is_same = schedule.cron and isinstance(data, dict) and str(data.get("cron")).split() == schedule.cron.split()
    unread = {*_READ_ONLY, "cron"} if is_same else _READ_ONLY
    given = ScheduleInput.read(without(data, *unread), errors, partial=bool(schedule.name))
    if schedule.name and given.get("name", schedule.name) != schedule.name:
        errors.add("name", "A schedule cannot be renamed. Make a new one.")
    if "job" in given and not same(given["job"], schedule.job):
        for field in ("not_before", "depends_on"):
            if given["job"].get(field):
                errors.add(f"job.{field}", "A schedule's job cannot have this.")
        with errors.at("job"):
            given["job"] = submission.checked(actor, given["job"])
    errors.raise_any()
    changed = [field for field, value in given.items() if not same(value, getattr(schedule, field))]
    vars(schedule).update(given)
    if {"cron", "timezone", "enabled"}.intersection(changed):
        schedule.next_at = times.after(schedule.cron, schedule.timezone, timezone.now()) if schedule.enabled else None
    schedule.is_failing &= not changed
    return changed
