"""From `array` or `service` in a submission to the job's columns and its tasks' parameters."""

from collections.abc import Mapping
from typing import Any

from apps.jobs.models import Kind
from controlplane.core.command import read_items, read_task_params
from controlplane.core.faults import Faults
from controlplane.core.parameters import read_params

_SHAPES = (Kind.ARRAY, Kind.SERVICE)


def read_shape(fields: Mapping[str, Any], faults: Faults) -> dict[str, Any]:
    given = [kind for kind in _SHAPES if fields.get(kind) is not None]
    if len(given) > 1:
        faults.add(given[1], f"A job has one kind. Give {given[0]} or {given[1]}, not both.")
    if not given:
        return {}
    if given[0] == Kind.SERVICE:
        return {"kind": Kind.SERVICE, "size": fields["service"].get("replicas", 1)}

    array = fields["array"]
    is_open = array.get("open", False)
    if "size" in array and "items" in array and array["size"] != len(array["items"]):
        faults.add("array.size", f"There are {len(array['items']):,} items. Give size or items, not both.")
    elif not (array.get("size") or array.get("items") or is_open):
        faults.add("array", 'It has no tasks. Give a size above 0, some items, or "open": true with a driver.')
    if is_open and not fields.get("driver") and not any(fault.field.startswith("driver") for fault in faults.found):
        faults.add("array.open", "An open array needs a driver, which adds the tasks and closes the list.")
    return {
        "kind": Kind.ARRAY,
        "size": array.get("size", len(array.get("items", ()))),
        "is_open": is_open,
        "max_running": array.get("max_running"),
        "tolerated_failures": array.get("tolerated_failures", 0),
    }


def read_parameters(
    spec: Mapping[str, Any], fields: Mapping[str, Any], faults: Faults
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Those that all tasks share, and each task's own."""
    array = fields.get("array") or {}
    # A shape that was refused may have held the parameters, so their absence is no second fault.
    is_refused = any(fault.field.startswith(_SHAPES) for fault in faults.found)
    with faults.at("params"):
        if not (is_refused or "items" in array or (array.get("open") and not array.get("size"))):
            return read_task_params(spec, fields.get("params", {})), []
        shared = read_params(spec["parameters"], fields.get("params", {}), partial=True)
        with faults.at("array.items"):
            return shared, read_items(spec, shared, array.get("items", []))
    return {}, []
