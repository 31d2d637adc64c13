"""The submit form, filled from a job. What the form has no field for is carried over."""

import shlex
from typing import Any

from django import forms

from apps.catalog.models import App
from apps.dashboard.forms.apps import SubmitForm, concurrency_as_typed
from apps.jobs.models import Job, JobKind
from apps.jobs.queries.resubmission import items_of, submission_of
from controlplane.core.commands.parameters import as_json, as_text
from controlplane.core.parsing.units import format_count
from controlplane.core.scheduling.needs import needs_of
from controlplane.core.scheduling.waiting import format_needs


class RunAgainForm(SubmitForm):
    """A field that is left as it was gives the job's own value, which its text may not show exactly."""

    def __init__(self, data: Any, app: App, queues: list[str], key: str, job: Job) -> None:
        super().__init__(data, app, queues, key)
        self.job, self._given = job, submission_of(job)
        self._shape = self._given.get(job.kind, {})
        size = self._shape.get("size", self._shape.get("replicas"))
        self._items = size if job.has_items else 0
        self._policy = {name: as_text(value) for name, value in job.policy.items()}
        self.initial = {
            **self.initial,
            "name": job.name,
            "queue": job.queue,
            "kind": job.kind,
            "size": "" if size is None else str(size),
            "priority": job.priority or "",
            "tags": ", ".join(job.tags),
            "policy": " ".join(f"{name}={shlex.quote(value)}" for name, value in self._policy.items()),
            **concurrency_as_typed(self._given.get("concurrency")),
            **self._typed_params(),
        }
        for name, field in self.fields.items():
            self._fit(name, field)
        self.fields["kind"].disabled = self.fields["size"].disabled = bool(self._items or self._shape.get("open"))

    def _typed_params(self) -> dict[str, str]:
        spec, params = self.app.definition.parsed, self._given["params"]
        if spec.takes_any_params:
            return {"params": as_json(params) if params else ""}
        known = {name: value for name, value in params.items() if name in spec.parameters}
        return {
            f"params.{name}": as_json(value) if spec.parameters[name]["type"] == "object" else as_text(value)
            for name, value in known.items()
        }

    def _fit(self, name: str, field: forms.Field) -> None:
        typed = self.initial.get(name)
        if name.startswith("params.") and (typed == "" or self.job.has_items or not self.job.size):
            field.required = False  # the items may hold it
        if isinstance(field, forms.ChoiceField):
            options: list[Any] = list(field.widget.choices)
            if typed is None and not field.initial:
                field.choices = [("", ""), *options]
            elif typed and not field.valid_value(typed):  # it is refused by name, and not silently replaced
                field.choices = [(typed, typed), *options]
        elif isinstance(typed, str) and "\n" in typed:
            field.widget = forms.Textarea(field.widget.attrs | {"rows": "3"})

    @property
    def carried(self) -> list[str]:
        shape, driver = self._shape, self._given.get("driver")
        found = [
            self._items and f"its {format_count(self._items, 'item')}",
            shape.get("max_running") and f"max_running of {shape['max_running']:,}",
            shape.get("tolerated_failures") and f"tolerated_failures of {shape['tolerated_failures']}",
            driver and f"its driver, {driver['app']}",
            (needs := format_needs(needs_of(self._given["requires"], ()))) and f"its need for {needs}",
        ]
        return [str(each) for each in found if each]

    @property
    def dropped(self) -> list[str]:
        """The parameters that the app no longer has."""
        spec = self.app.definition.parsed
        return [] if spec.takes_any_params else [name for name in self._given["params"] if name not in spec.parameters]

    def body(self) -> dict[str, Any]:
        job, given = super().body(), self._given
        job["requires"] = given["requires"]
        job["driver"] = given.get("driver")
        for name, value in given["params"].items():
            if isinstance(value, str) and self._is_untouched(f"params.{name}"):
                job["params"][name] = value
        if self._is_untouched("tags"):
            job["tags"] = given["tags"]
        job["policy"] |= {n: given["policy"][n] for n, typed in job["policy"].items() if typed == self._policy.get(n)}
        if self.job.kind == JobKind.ARRAY and JobKind.ARRAY in job:
            job[JobKind.ARRAY] = self._shape | job[JobKind.ARRAY]
        if self._items:
            job[self.job.kind]["items"] = items_of(self.job, self._items)
        return job

    def _is_untouched(self, name: str) -> bool:
        """A browser sends every line break as CR LF."""
        return name in self.fields and self.cleaned_data[name].splitlines() == self.initial[name].splitlines()
