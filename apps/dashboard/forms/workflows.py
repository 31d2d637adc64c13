import json
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from apps.accounts.permissions import Actor
from apps.catalog.models import App
from apps.dashboard.forms.editing import EditForm
from apps.dashboard.forms.fields import text
from apps.workflows.models import Workflow
from apps.workflows.serializers import WorkflowInput
from apps.workflows.services.editing import DEFAULTS
from controlplane.cli.documents import Document, write
from controlplane.cli.yaml_values import doubts, typed_configuration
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


class WorkflowForm(EditForm[Workflow]):
    """A workflow as the YAML that `mulligan apply` takes for it."""

    lists = {"steps": "name"}

    definition = text("Definition, as YAML", lines=24, strip=False, initial=_EXAMPLE)

    def __init__(self, data: Any, row: Workflow | None, actor: Actor) -> None:
        super().__init__(data, row, actor)
        self.fields["definition"].widget.attrs["wrap"] = "off"
        self.faults: list[Fault] = []
        self.doubts: list[str] = []  # of values that are saved as text
        self._document: Document | None = None
        self._within = ""

    def as_typed(self, row: Workflow) -> dict[str, Any]:
        return {"definition": lambda: _as_yaml(row)}  # writing a long one takes a while

    def stored(self, row: Workflow) -> dict[str, Any]:
        return {field: getattr(row, field) for field in ("name", "description", "parameters", "steps")}

    def untouched_body(self) -> dict[str, Any]:
        """YAML shows it exactly, and is slow to read."""
        assert self.row
        return self.stored(self.row)

    def body(self) -> dict[str, Any]:
        typed = self.cleaned_data["definition"]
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
        self.doubts = [str(doubt) for doubt in islice(doubts(content), _MOST_FAULTS)]
        left_out = DEFAULTS | {"name": self.row.name, "steps": []} if self.row else {}
        body = left_out | dict(json.loads(json.dumps(content)))  # with plain strings
        with suppress(Invalid):  # the service lists these with the rest
            body |= WorkflowInput.read(body)  # as it would be stored, so that only a real change differs
        return body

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
