import json
from typing import Any
from uuid import uuid4

from django import forms

from apps.accounts.permissions import Actor
from apps.dashboard.forms.base import ServiceForm, choice, text
from apps.schedules.models import Schedule
from apps.workflows.queries.runs import visible_workflows
from controlplane.core.parsing import values
from controlplane.core.parsing.errors import FieldErrors

Overlap = Schedule.Overlap


class ScheduleForm(ServiceForm):
    shown_at = {"workflow.params": "params"}
    headings = {"job": "Either a job", "workflow": "Or a workflow"}

    name = text("Name", required=True)
    cron = text(
        "Cron",
        "Minute, hour, day, month and weekday. A sixth field goes first, for seconds.",
        "30 2 * * *",
        required=True,
    )
    timezone = text("Time zone", "Such as Europe/Berlin.", "UTC")
    overlap = choice("If the last job or run is unfinished", Overlap.values)
    job = text("Job", "JSON, as it is submitted over REST.", '{"app": "report", "params": {}}', 6)
    workflow = choice("Workflow", ())
    params = text(
        "Its parameters",
        "JSON. {{scheduled_at}} becomes the due time in UTC, and {{scheduled_date}} its date in the time zone above.",
        '{"day": "{{scheduled_date}}"}',
        4,
    )

    def __init__(self, data: Any, schedule: Schedule | None, actor: Actor) -> None:
        stored = {}
        if schedule:
            as_json = {field: _written(getattr(schedule, field)) for field in ("job", "params")}
            stored = vars(schedule) | as_json | {"workflow": schedule.workflow_id}
        super().__init__(data, initial=stored)
        self.fields["name"].disabled = schedule is not None
        names = visible_workflows(actor).order_by("name").values_list("name", "name")
        self.fields["workflow"].choices = [("", "none"), *names]  # type: ignore[attr-defined]

    def body(self) -> dict[str, Any]:
        typed, errors = dict(self.cleaned_data), FieldErrors()
        if typed["params"] and not (typed["workflow"] or typed["job"]):
            errors.add("workflow", "Choose the workflow that these parameters are for.")
        for field in ("job", "params"):
            with errors.at(field):
                typed[field] = values.load_json(typed[field].encode() or b"{}")
        errors.raise_any()
        params = typed.pop("params")
        workflow = {"name": typed["workflow"], "params": params} if typed["workflow"] else None
        return typed | {"workflow": workflow, "timezone": typed["timezone"] or "UTC"}


def _written(value: dict[str, Any]) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False) if value else ""


class RunScheduleForm(ServiceForm):
    at = text("For the time", placeholder="now")
    overlap = forms.ChoiceField(
        label="If earlier work is unfinished",
        choices=[
            (Overlap.SKIP, "do not run"),
            (Overlap.ALLOW, "run both"),
            (Overlap.REPLACE, "cancel the earlier one"),
        ],
        required=False,
    )
    key = forms.CharField(widget=forms.HiddenInput, required=False)  # so that a double click runs it once

    def __init__(self, data: Any, schedule: Schedule) -> None:
        overlap = Overlap.ALLOW if schedule.overlap == Overlap.ALLOW else Overlap.SKIP
        super().__init__(data, initial={"overlap": overlap, "key": uuid4().hex})
        self.fields["at"].help_text = (
            f"To make up for a past time, give it as 2030-01-31 02:30, in {schedule.timezone}. "
            "A date alone means that day's first due time."
        )

    def body(self) -> dict[str, Any]:
        return {field: self.cleaned_data[field] or None for field in ("at", "overlap")}
