import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from django import forms

from apps.catalog.models import App
from apps.dashboard.forms.base import ServiceForm, text
from apps.dashboard.forms.parameters import parameter_field, read_typed_params
from apps.workflows.models import Workflow
from controlplane.cli.documents import Document, write
from controlplane.cli.yaml_values import typed_configuration
from controlplane.core.commands.parameters import as_json, as_text
from controlplane.core.parsing import values
from controlplane.core.parsing.errors import BadValue, FieldError, Invalid
from controlplane.core.parsing.units import format_size

_MOST_BYTES = 4 * 2**20
_MOST_FAULTS = 20
_AT_LINE = re.compile("Line ([0-9]+): (.*)", re.DOTALL)
_FIRST_IN_A_STEP = ("name", "app", "after", "each", "params")
_EXAMPLE = """\
name: nightly
parameters:
  day: {type: string}
steps:
  - name: extract
    app: extract
    params: {day: "{{params.day}}"}
  - name: clean
    app: clean
    each: "{{steps.extract.result.files}}"
    params: {file: "{{item}}"}
  - name: load
    app: load
    params: {counts: "{{steps.clean.results}}"}
  - name: alert
    app: page
    after: [{step: load, on: failure}]
"""


class Fault(NamedTuple):
    line: int | None
    message: str


class WorkflowForm(forms.Form):
    """A workflow as the YAML that `mulligan apply` takes for it."""

    definition = text("Definition, as YAML", lines=24, strip=False)
    seen = forms.CharField(widget=forms.HiddenInput, required=False)  # when what is being edited was saved

    def __init__(self, data: Any, workflow: Workflow | None) -> None:
        stamp = workflow.updated_at.isoformat() if workflow else ""
        self.is_stale = bool(data and workflow and data.get("seen", stamp) != stamp)
        if data is not None:
            data = {"definition": data.get("definition", ""), "seen": stamp}  # so that the next Save goes through
        shown = _EXAMPLE if workflow is None else "" if data else _as_yaml(workflow)
        super().__init__(data, initial={"definition": shown, "seen": stamp})
        self.fields["definition"].widget.attrs["wrap"] = "off"
        self.faults: list[Fault] = []
        self._document: Document | None = None
        self._within = ""

    def body(self) -> dict[str, Any]:
        typed = self.cleaned_data["definition"].replace("\r\n", "\n")
        if (size := len(typed.encode())) > _MOST_BYTES:
            raise Invalid(FieldError("", f"It takes {size:,} bytes. The limit is {format_size(_MOST_BYTES)}."))
        try:
            self._document = Document(typed, holds="a workflow's name and steps.")
        except BadValue as error:
            raise Invalid(FieldError("", str(error))) from None
        content = self._document.content
        if list(content) == ["workflows"]:  # as it stands in a file for `apply`
            if not (isinstance(listed := content["workflows"], list) and len(listed) == 1):
                raise Invalid(FieldError("workflows", "Give one workflow here. `mulligan apply` takes several."))
            content, self._within = listed[0], "workflows.0."
        if not isinstance(content, dict):
            raise Invalid(FieldError("", "Give the workflow's name and steps."))
        if unstorable := next(values.unstorable(content), None):
            raise Invalid(unstorable)
        [content] = typed_configuration({"workflows": [content]}, _described)["workflows"]
        return dict(json.loads(json.dumps(content)))  # with plain strings

    def refuse(self, errors: Iterable[FieldError]) -> None:
        located = map(self._located, errors)
        self.faults = sorted(located, key=lambda fault: fault.line or 0)[:_MOST_FAULTS]
        self.fields["definition"].widget.attrs |= {"aria-invalid": "true", "aria-describedby": "faults"}

    def _located(self, error: FieldError) -> Fault:
        if self._document:
            return Fault(self._document.locate(self._within + error.field)[0], str(error))
        unreadable = _AT_LINE.fullmatch(error.message)
        return Fault(int(unreadable[1]), unreadable[2]) if unreadable else Fault(None, error.message)


def _described(name: str) -> dict[str, Any] | None:
    """As much of an app as says how to read unquoted values for it."""
    app = App.objects.select_related("definition").filter(name=name).first()
    return {"function": app.definition.parsed.function, "parameters": app.definition.parsed.parameters} if app else None


def _as_yaml(workflow: Workflow) -> str:
    steps = [{field: step[field] for field in _FIRST_IN_A_STEP if field in step} | step for step in workflow.steps]
    fields = {"name": workflow.name, "description": workflow.description, "parameters": workflow.parameters}
    return write({field: value for field, value in fields.items() if value} | {"steps": steps})


class StartForm(ServiceForm):
    key = forms.CharField(widget=forms.HiddenInput, max_length=64)  # so that a second click starts no second run

    def __init__(self, data: Any, workflow: Workflow, key: str, earlier: Mapping[str, Any]) -> None:
        """`earlier` holds the values of a run that is to be repeated."""
        super().__init__(data, initial={"key": key})
        self._parameters, self._earlier = workflow.parameters, earlier
        for name, parameter in workflow.parameters.items():
            self.fields[f"params.{name}"] = field = parameter_field(name, parameter)
            if name in earlier:
                typed = as_json(earlier[name]) if parameter["type"] == "object" else as_text(earlier[name])
                self.initial = {**self.initial, f"params.{name}": typed}
                field.required = field.required and bool(typed)
                if isinstance(field, forms.ChoiceField) and not field.valid_value(typed):
                    field.choices = [(typed, typed), *field.widget.choices]  # refused by name, not silently replaced
                elif "\n" in typed:
                    field.widget = forms.Textarea(field.widget.attrs | {"rows": "3"})

    def body(self) -> dict[str, Any]:
        params = read_typed_params(self, self._parameters)
        for name, value in self._earlier.items():
            # Text that is left as it was stays exactly so. A browser sends every line break as CR LF.
            typed = self.cleaned_data.get(f"params.{name}")
            if isinstance(value, str) and typed is not None and typed.splitlines() == value.splitlines():
                params[name] = value
        return {"params": params}
