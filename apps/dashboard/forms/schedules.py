from typing import Any
from uuid import uuid4

from django import forms

from apps.accounts.models import Role
from apps.accounts.permissions import Actor
from apps.catalog.models import AD_HOC
from apps.catalog.permissions import visible_apps
from apps.dashboard.forms.base import ServiceForm
from apps.dashboard.forms.editing import EditForm
from apps.dashboard.forms.fields import choice, text
from apps.dashboard.forms.jobs import JobForm
from apps.dashboard.forms.merge import Clash, Merge
from apps.queues.queries import queue_names
from apps.schedules.models import Schedule
from apps.workflows.queries.runs import visible_workflows
from controlplane.core.parsing.errors import FieldError
from controlplane.core.parsing.values import same

Overlap = Schedule.Overlap

_PLACEHOLDERS = "In a parameter, {{scheduled_at}} becomes the due time in UTC, and {{scheduled_date}} its date."
_SHAPES = ("array", "group", "service")
_JOB_DEFAULTS: dict[str, Any] = {"params": {}, "policy": {}}


class ScheduleForm(EditForm[Schedule], JobForm):
    """The fields after `starts` are those of the app or workflow that is chosen there."""

    name_field = "job_name"
    may_change = True
    shown_at = JobForm.shown_at | {"workflow": "starts", "app": "starts"}

    name = text("Name", required=True)
    cron = text(
        "Cron",
        "Minute, hour, day, month and weekday. A sixth field goes first, for seconds.",
        "30 2 * * *",
        required=True,
    )
    timezone = text("Time zone", "Such as Europe/Berlin.", "UTC")
    overlap = choice("If the last job or run is unfinished", Overlap.values)
    starts = choice("It starts", (), required=True)

    def __init__(self, data: Any, row: Schedule | None, actor: Actor) -> None:
        super().__init__(data, row, actor)
        self.fields["name"].disabled = row is not None
        apps = visible_apps(actor).exclude(name=AD_HOC).select_related("definition")
        workflows = visible_workflows(actor).defer("steps")
        own, starts = self.initial.get("starts", ""), self.fields["starts"]
        groups = {"app": apps.filter(archived=False), "workflow": workflows}
        starts.choices = [  # type: ignore[attr-defined]
            ("", "choose"),
            *((f"{kind.capitalize()}s", _options(kind, rows, own)) for kind, rows in groups.items()),
        ]
        starts.widget.attrs |= {"hx-post": "", "hx-target": "#fields", "hx-select": "#fields", "hx-swap": "outerHTML"}
        chosen = str(self["starts"].value() or "")
        self._kind, _, self._target = chosen.partition(":")
        self._has_fields = True
        if self._kind == "app" and (app := apps.filter(name=self._target).first()):
            job = row.job if row else {}
            items = next((len(job[kind].get("items", ())) for kind in ("array", "group") if job.get(kind)), 0)
            self.add_job(app, queue_names(actor, Role.OPERATOR), job if chosen == own else job | {"params": {}}, items)
            queue = self.fields["queue"]
            queue.choices = [("", f"the app's ({app.definition.parsed.queue})"), *queue.widget.choices]  # type: ignore[attr-defined]
        elif self._kind == "workflow" and (workflow := workflows.filter(name=self._target).first()):
            if fields := self.add_parameters(workflow.parameters, row.params if row and chosen == own else {}):
                self.headings = {next(iter(fields)): "Parameters"}
                starts.help_text = _PLACEHOLDERS
        else:
            self._has_fields = False
        for name, field in self.fields.items():
            field.required = field.required and not name.startswith("params.")  # checked only if the work changes

    def as_typed(self, row: Schedule) -> dict[str, Any]:
        starts = f"workflow:{row.workflow_id}" if row.workflow_id else f"app:{row.job['app']}"
        return row.definition | {"starts": starts}

    def stored(self, row: Schedule) -> dict[str, Any]:
        return row.definition | {"job": row.job and _JOB_DEFAULTS | row.job}

    def body(self) -> dict[str, Any]:
        typed = self.cleaned_data
        body = {name: typed[name] for name in ("name", "cron", "overlap")} | {"timezone": typed["timezone"] or "UTC"}
        if not self._has_fields:  # its app is one that this person cannot see
            return body
        if self._kind == "workflow":
            return body | {"workflow": {"name": self._target, "params": self.params()}}
        job = self.job_body()
        return body | {
            "job": {name: value for name, value in job.items() if value or name in _JOB_DEFAULTS},
            "workflow": None,
        }

    def merged(self, merge: Merge, shown: Any, mine: Any, theirs: Any, stored: Any) -> Any:
        if "kind" not in self.data and "job" in mine and "job" in shown:  # it was disabled, so it is as it was shown
            job = {name: value for name, value in mine["job"].items() if name not in _SHAPES}
            mine = mine | {"job": job | {name: shown["job"][name] for name in _SHAPES if name in shown["job"]}}
        merged = merge(shown, mine, theirs, stored)
        for work, target in (("job", "app"), ("workflow", "name")):
            if not all(side.get(work) for side in (shown, mine, theirs)):
                continue
            # Parameters are for one app or workflow. If that changes, they go with it as one value.
            pair = (target, "params")
            was, own, other = ({name: side[work][name] for name in pair} for side in (shown, mine, theirs))
            if not same(own, was) and not was[target] == own[target] == other[target]:
                merged[work] = merged[work] | own
                merge.clashes = [each for each in merge.clashes if each.path[:2] not in [(work, name) for name in pair]]
                if not same(other, was) and not same(other, own):
                    merge.clashes.append(Clash((work,), other, own))
        return merged

    def refuse(self, errors: Any) -> None:
        super().refuse(map(_without_prefix, errors))

    def refreshed(self) -> "ScheduleForm":
        """With what was typed, but for the parameters of what was chosen before, and with no errors yet."""
        data = {name: value for name, value in self.data.items() if not name.startswith("params")}
        form = ScheduleForm(data, self.row, self.actor)
        for name in form.fields.keys() - data.keys():
            if not form.fields[name].disabled:
                data[name] = form.initial.get(name, "")
        form.errors.clear()
        return form


def _options(kind: str, rows: Any, own: str) -> list[tuple[str, str]]:
    names = {*rows.values_list("name", flat=True), *([own.partition(":")[2]] if own.startswith(f"{kind}:") else [])}
    return [(f"{kind}:{name}", name) for name in sorted(names)]


def _without_prefix(error: FieldError) -> FieldError:
    name = error.field.removeprefix("job.").removeprefix("workflow.")
    return FieldError("job_name" if error.field == "job.name" else name, error.message)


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
