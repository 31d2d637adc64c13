"""The fields of a job, for submitting one and for a schedule's."""

from collections.abc import Mapping
from typing import Any

from django import forms

from apps.catalog.models import App
from apps.dashboard.forms import splitting
from apps.dashboard.forms.fields import choice, count, offer, text
from apps.dashboard.forms.parameters import ParametersForm
from controlplane.core.commands.parameters import as_text
from controlplane.core.parsing.errors import FieldError, Invalid
from controlplane.core.parsing.units import format_count
from controlplane.core.scheduling.needs import needs_of
from controlplane.core.scheduling.waiting import format_needs

CONCURRENCY_FIELDS = {"concurrency.key": "concurrency_key", "concurrency.limit": "concurrency_limit"}
_SIZES = {"array": "size", "group": "size", "service": "replicas"}


def read_concurrency(typed: Mapping[str, Any]) -> dict[str, Any] | None:
    key, limit = typed["concurrency_key"], typed["concurrency_limit"]
    if limit and not key:
        raise Invalid(FieldError("concurrency.key", "A limit needs a key. Give one, or leave the limit empty."))
    return {"key": key, "limit": limit or "1"} if key else None


def concurrency_as_typed(concurrency: Mapping[str, Any] | None) -> dict[str, Any]:
    return {f"concurrency_{name}": value for name, value in (concurrency or {}).items()}


def _options() -> dict[str, forms.Field]:
    return {
        "queue": choice("Queue", ()),
        "kind": choice("Kind", ("single", *_SIZES)),
        "size": count("Tasks", "For an array, a group or a service."),
        "priority": count("Priority", "Higher goes first within a queue.", "0"),
        "tags": text("Tags", "With commas between."),
        "policy": text("Policy", "For this job only.", "retry.local=2 attempt.timeout=10m"),
        "concurrency_key": text("Concurrency key", "It waits while other jobs hold this key."),
        "concurrency_limit": count("Jobs for that key", "How many may hold it at once.", "1"),
    }


class JobForm(ParametersForm):
    name_field = "name"
    may_change = False  # whether someone else can edit the job that fills it in
    shown_at = dict.fromkeys(_SIZES, "size") | CONCURRENCY_FIELDS

    def add_job(self, app: App, queues: list[str], given: Mapping[str, Any], items: int = 0) -> None:
        """`given` is the submission to fill in. What has no field is listed in `carried`."""
        self.app, spec = app, app.definition.parsed
        kind = next(filter(given.get, _SIZES), "single")
        shape = given.get(kind, {})
        parameters = self.add_parameters(spec.parameters, given.get("params", {}), spec.takes_any_params)
        if spec.task:
            self.fields["params.args"] = text("Arguments", "A JSON list.", '[42, "pdf"]', 2)
            self.fields["params.kwargs"] = text("Keyword arguments", "A JSON object.", '{"notify": true}', 3)
        self.fields |= {self.name_field: text("Name" if self.name_field == "name" else "Job's name"), **_options()}
        if parameters:
            self.headings = {**self.headings, next(iter(parameters)): "Parameters", self.name_field: "Options"}
        offer(self.fields["queue"], filter(None, [*queues, given.get("queue")]))
        if spec.concurrency:
            self.fields["concurrency_key"].help_text += f" By default the app's, {spec.concurrency['key']}."
        if items or shape.get("open"):
            # If they were sent, the form was opened before there were items, and what was typed counts.
            self.fields["kind"].disabled = self.fields["size"].disabled = not (self.may_change and "kind" in self.data)
            for field in parameters.values():
                field.required = False  # the items may hold it
                field.help_text += " An item's own value comes first." * bool(items)
        self.carried = _carried(given, shape, items)
        self.initial = {
            **self.initial,
            self.name_field: given.get("name", ""),
            "queue": given.get("queue") or "",
            "kind": kind,
            "size": str(items or shape.get(_SIZES.get(kind), "")),
            "priority": given.get("priority") or "",
            "tags": splitting.write_tags(given.get("tags", ())),
            "policy": splitting.write_pairs({name: as_text(value) for name, value in given.get("policy", {}).items()}),
            **concurrency_as_typed(given.get("concurrency")),
        }

    def job_body(self) -> dict[str, Any]:
        typed = self.cleaned_data
        job = {"app": self.app.name, "params": self.params(), "policy": self.read("policy", splitting.read_pairs)}
        job |= {name: typed[name] for name in ("queue", "priority") if typed[name]}
        job |= {"name": typed[self.name_field], "tags": self.read("tags", splitting.read_tags)}
        if concurrency := read_concurrency(typed):
            job["concurrency"] = concurrency
        if typed["kind"] in _SIZES:
            job[typed["kind"]] = {_SIZES[typed["kind"]]: typed["size"]}
        elif typed["size"] not in ("", "1"):
            raise Invalid(FieldError("size", "A single job has one task. Choose another kind, or leave this empty."))
        return job


def _carried(given: Mapping[str, Any], shape: Mapping[str, Any], items: int) -> list[str]:
    driver = given.get("driver")
    found = [
        items and f"its {format_count(items, 'item')}",
        shape.get("max_running") and f"an array's max_running of {shape['max_running']:,}",
        shape.get("tolerated_failures") and f"an array's tolerated_failures of {shape['tolerated_failures']}",
        driver and f"its driver, {driver['app']}",
        (needs := format_needs(needs_of(given.get("requires", {}), ()))) and f"its need for {needs}",
    ]
    return [str(each) for each in found if each]
