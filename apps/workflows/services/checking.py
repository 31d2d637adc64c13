"""Checks a workflow's steps as submissions, as far as that can be done before their references have values."""

import json
from collections.abc import Collection
from typing import Any

from apps.accounts.models import Role
from apps.accounts.permissions import Actor
from apps.jobs.serializers.inputs import JobInput
from apps.jobs.services.concurrency import ONE_KEY
from apps.jobs.services.reach import require_reach
from apps.jobs.services.reader import SubmissionReader
from apps.workflows.models import Workflow
from apps.workflows.queries.runs import queues_of_workflow
from controlplane.core.commands.app_spec import AppSpec
from controlplane.core.commands.key_template import parameters_in
from controlplane.core.parsing import names, values
from controlplane.core.parsing.errors import BadValue, FieldErrors, Invalid
from controlplane.core.parsing.units import format_size
from controlplane.core.workflows.steps import Node, read_steps

_MOST_BYTES = 2 * 2**20  # each run has a copy
_ENOUGH_ERRORS = 100
_FIELDS = (*JobInput().fields, "each", "after")


def require_for_workflow(actor: Actor, role: Role, deed: str, workflow: Workflow) -> None:
    """The role on the queue of every step, and the use of all else that they reach."""
    if not actor.has(role):
        actor.require_on_all(role, deed, queues_of_workflow(workflow))
        require_reach(actor, deed, workflow.steps)


def check_steps(actor: Actor, given: list[Any], parameters: Collection[str] | None) -> list[str]:
    """Returns the apps that they run. Each error's field begins with the position of its step."""
    # Half of a surrogate pair cannot be encoded. It is refused below, at its field.
    size = len(json.dumps(given, ensure_ascii=False, separators=(",", ":")).encode(errors="replace"))
    if size > _MOST_BYTES:
        raise BadValue(f"The steps take {size:,} bytes. The limit is {format_size(_MOST_BYTES)}.")
    if error := next(values.unstorable(given), None):
        raise Invalid(error)
    errors, reader = FieldErrors(), SubmissionReader(actor)
    nodes = read_steps(given, parameters)
    for position, node in enumerate(nodes):
        with errors.at(str(position)):
            _check_job(reader, node)
        if len(errors.found) > _ENOUGH_ERRORS:
            break
    errors.raise_any()
    drivers = [node.spec["driver"] for node in nodes if node.spec.get("driver")]
    return sorted({names.app(job["app"]) for job in [*(node.spec for node in nodes), *drivers]})


def _check_job(reader: SubmissionReader, node: Node) -> None:
    """A reference is read as the text that it is. What is wrong at its place is then no fault, unless the place is."""
    job = {field: value for field, value in node.spec.items() if field != "each"}
    if node.spec.get("each") is not None:
        job["array"] = (job.get("array") or {}) | {"size": 1}
    unknown = {field for field, _ in node.references}
    errors = FieldErrors()
    if "driver" in unknown:
        errors.add("driver", "A step's driver.app cannot come from a reference. Give it as it is.")
    try:
        _check_key(node, reader.job(job).job.definition.parsed, errors)
    except Invalid as invalid:
        for error in invalid.errors:
            if error.field == "depends_on.0" and "depends_on" not in unknown:
                errors.add(error.field, f"{error.message} To follow another step, give `after`.")
            elif error.code == "unknown" and "." not in error.field:
                errors.unknown(error.field, _FIELDS)
            elif error.code == "unknown" or unknown.isdisjoint(names.lineage(error.field)):
                errors.found.append(error)
    errors.raise_any()


def _check_key(node: Node, app: AppSpec, errors: FieldErrors) -> None:
    """The app's concurrency key cannot be made of a parameter that differs from item to item."""
    if not node.spec.get("concurrency"):
        used = {f"params.{name}" for name in parameters_in(app)}
        for field, reference in node.references:
            if reference.is_item and used.intersection(names.lineage(field)):
                errors.add(field, ONE_KEY)
