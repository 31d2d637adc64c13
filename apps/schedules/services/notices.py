"""The events that say a schedule has missed a run, and that it no longer does."""

from datetime import datetime
from functools import partial

from apps.catalog.models import App
from apps.schedules.models import Schedule
from apps.webhooks.models import Condition
from apps.webhooks.transitions import Notice, end_conditions, post
from controlplane.core.alerts.events import Scope
from controlplane.core.parsing import names


def report(schedule: Schedule, now: datetime, is_skipped: bool = False) -> None:
    """How its last time went."""
    if is_skipped or schedule.is_failing:
        code = "skipped" if is_skipped else "refused"
        data = {"schedule": schedule.name, "app": schedule.job.get("app"), "workflow": schedule.workflow_id}
        notice = Notice(f"schedule.{code}", data | {"reason": {"code": code, "message": schedule.last_note}})
        post([notice._replace(find_scope=partial(_scope, schedule))], now)
        return
    missed = Condition.objects.filter(event__in=("schedule.skipped", "schedule.refused"), subject=schedule.name)
    if over := list(missed.values_list("id", flat=True)):
        end_conditions(dict.fromkeys(over, schedule.last_note), now)


def _scope(schedule: Schedule) -> Scope:
    """Of the jobs that it would have made."""
    jobs = schedule.workflow.steps if schedule.workflow else [schedule.job]
    apps = App.objects.select_related("definition").in_bulk({job.get("app") for job in jobs}, field_name="name")
    usual = {name: app.definition.parsed.queue for name, app in apps.items()}
    queues = {job.get("queue") or usual.get(job.get("app")) or names.DEFAULT_QUEUE for job in jobs}
    return Scope(queues, set(apps), {tag for job in jobs for tag in job.get("tags", ())})
