"""From `array`, `group` or `service` in a submission to the job's columns and its tasks' parameters."""

from collections.abc import Mapping
from typing import Any

from apps.jobs.models import JobKind
from controlplane.core.commands.app_spec import AppSpec
from controlplane.core.commands.parameters import MAX_BYTES, MAX_BYTES_OF_STEP
from controlplane.core.commands.template import read_items, read_shared_params, read_task_params
from controlplane.core.parsing.errors import FieldErrors

_SHAPES = (JobKind.ARRAY, JobKind.GROUP, JobKind.SERVICE)


def read_shape(fields: Mapping[str, Any], errors: FieldErrors, is_step: bool = False) -> dict[str, Any]:
    given = [kind for kind in _SHAPES if fields.get(kind) is not None]
    if len(given) > 1:
        errors.add(given[1], f"A job has one kind. Give {given[0]} or {given[1]}, not both.")
    if not given:
        return {}
    if given[0] == JobKind.SERVICE:
        return {"kind": JobKind.SERVICE, "size": fields["service"].get("replicas", 1)}

    kind, shape = given[0], fields[given[0]]
    is_open, size = shape.get("open", False), shape.get("size", len(shape.get("items", ())))
    if size != len(shape.get("items", range(size))):
        errors.add(f"{kind}.size", f"There are {len(shape['items']):,} items. Give size or items, not both.")
    elif not (size or is_open or (is_step and kind == JobKind.ARRAY)):  # an earlier step may have found nothing to do
        driven = ', or "open": true with a driver' if kind == JobKind.ARRAY else ""
        errors.add(kind, f"It has no tasks. Give a size above 0, or some items{driven}.")
    if kind == JobKind.GROUP:
        return {"kind": kind, "size": size, "group": {}}
    if is_open and not fields.get("driver") and not any(error.field.startswith("driver") for error in errors.found):
        errors.add("array.open", "An open array needs a driver, which adds the tasks and closes the list.")
    return {
        "kind": JobKind.ARRAY,
        "size": size,
        "is_open": is_open,
        "max_running": shape.get("max_running"),
        "tolerated_failures": shape.get("tolerated_failures", 0),
    }


def items_field(fields: Mapping[str, Any]) -> JobKind:
    """The field of a submission that would hold its items."""
    return JobKind.GROUP if fields.get(JobKind.GROUP) else JobKind.ARRAY


def without_items(fields: Mapping[str, Any]) -> Mapping[str, Any]:
    kind = items_field(fields)
    return {**fields, kind: fields[kind] | {"items": []}} if "items" in (fields.get(kind) or {}) else fields


def read_parameters(
    spec: AppSpec, fields: Mapping[str, Any], errors: FieldErrors, is_step: bool = False
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Those that all tasks share, and each task's own."""
    kind = items_field(fields)
    shape = fields.get(kind) or {}
    # A shape that was refused may have held the parameters, so their absence is no second error.
    is_refused = any(error.field.startswith(_SHAPES) for error in errors.found)
    with errors.at("params"):
        if not (is_refused or "items" in shape or (shape.get("open") and not shape.get("size"))):
            # A program's parameters go into its environment, and those of an array are sent with every task.
            is_one_call = spec.runs and not any(fields.get(other) for other in _SHAPES)
            most = MAX_BYTES_OF_STEP if is_step and is_one_call else MAX_BYTES
            return read_task_params(spec, fields.get("params", {}), most), []
        shared = read_shared_params(spec, fields.get("params", {}))
        with errors.at(f"{kind}.items"):
            return shared, read_items(spec, shared, shape.get("items", []))
    return {}, []
