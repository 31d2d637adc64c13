"""The places in a YAML file where the server has no type by which to read a value, so that YAML's spelling decides."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

from controlplane.cli import untyped
from controlplane.cli.columns import Columns, columns_of
from controlplane.core.commands.app_spec import TASK_PARAMETERS
from controlplane.core.parsing.errors import FieldError, FieldErrors
from controlplane.core.workflows import references

Describe = Callable[[str], dict[str, Any] | None]
_ColumnsOf = Callable[[str], Columns | None]
_Path = tuple[str, ...]

# The fields of a step, at any depth, that hold text or parameters.
_NOT_SETTINGS = {"name", "app", "queue", "tags", "labels", "after", "output", "params", "items", "each"}


class Unquoted(str):
    """A scalar that was written without quotes."""

    __slots__ = ()


class _Doubtful(str):
    """Text that looks like a number, and reaches a function as text."""

    __slots__ = ()


def typed(value: Any, is_final: bool = True) -> Any:
    """Unless it `is_final`, the server has a type by which it reads what stays text."""
    if isinstance(value, dict):
        return {name: typed(inner, is_final) for name, inner in value.items()}
    if isinstance(value, list):
        return [typed(inner, is_final) for inner in value]
    if not isinstance(value, Unquoted):
        return value
    found = untyped.scalar(str(value))
    return _Doubtful(found) if is_final and isinstance(found, str) and untyped.seems_typed(found) else found


def doubts(value: Any, field: str = "") -> Iterator[FieldError]:
    """Of what has been typed: the places that may have been meant as something other than text."""
    if isinstance(value, _Doubtful):
        advice = "Put it in quotes if that is meant, or else write it as JSON does, such as 0.5 for 0.50."
        yield FieldError(field, f"{value} is passed as text. {advice}")
    elif isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from doubts(inner, f"{field}.{key}" if field else str(key))


def typed_params(params: Any, columns: Columns | None) -> Any:
    if not (columns and isinstance(params, dict)):
        return params
    return {name: typed(value) if columns.is_untyped(name) else value for name, value in params.items()}


def typed_configuration(
    content: dict[str, Any], stored_app: Describe, stored_workflow: Describe = lambda _: None
) -> dict[str, Any]:
    """With the defaults of `object` parameters typed, and the values of schedules and of workflows' steps.

    What is malformed is passed over, for the server to refuse.
    """
    content = dict(_unshared(content))
    of_app = _columns(content.get("apps"), stored_app)
    of_workflow = _columns(content.get("workflows"), stored_workflow)
    for workflow in _entries(content.get("workflows")):
        for step in _entries(workflow.get("steps")):
            _type_step(step, of_app)
    for schedule in _entries(content.get("schedules")):
        _type_job(_part(schedule, "job"), of_app, typed_params)
        if (call := _part(schedule, "workflow")).get("params") and "name" in call:
            call["params"] = typed_params(call["params"], of_workflow(str(call["name"])))
    return content


def _columns(section: object, stored: Describe) -> _ColumnsOf:
    """Types the defaults of a section's apps or workflows. One that the file does not list is looked up."""
    listed = {}
    for entry in _entries(section):
        declared = _part(entry, "parameters")
        kinds = {name: {"type": str(_part(declared, name).get("type")).strip().lower()} for name in declared}
        for name, parameter in declared.items():
            if kinds[name]["type"] == "object" and "default" in parameter:
                parameter["default"] = typed(parameter["default"])
        if entry.get("celery_task") or entry.get("django_task"):
            kinds = TASK_PARAMETERS
        listed[str(entry.get("name"))] = {"function": entry.get("function"), "parameters": kinds}
    return cache(lambda name: columns_of(listed.get(name) or stored(name)))


def _type_job(job: dict[str, Any], of_app: _ColumnsOf, type_params: Callable[[Any, Columns | None], Any]) -> None:
    for call in (job, _part(job, "driver")):
        if call.get("params") and "app" in call:
            call["params"] = type_params(call["params"], of_app(str(call["app"])))
    for shape in (_part(job, "array"), _part(job, "group")):
        if isinstance(shape.get("items"), list) and "app" in job:
            shape["items"] = [type_params(item, of_app(str(job["app"]))) for item in shape["items"]]


def _type_step(step: dict[str, Any], of_app: _ColumnsOf) -> None:
    """A step is stored as it is given. So its numbers and booleans are typed too, or an export would not read back."""
    _type_job(step, of_app, _typed_unless_text)
    step |= _typed_settings(step)
    if isinstance(step.get("each"), list):
        columns = of_app(str(step.get("app")))
        # By the path that leads into an item: the parameters that it becomes.
        uses: dict[_Path, list[str]] = {}
        for field, reference in references.find(step.get("params"), FieldErrors()):
            if reference.is_item:
                uses.setdefault(reference.path, []).append(field.partition(".")[0])
        texts = {path for path, used in uses.items() if any(_is_text(name, columns) for name in used)}
        final = [path for path, used in uses.items() if columns and any(map(columns.is_untyped, used))]
        step["each"] = [_typed_item(item, texts, final, ()) for item in step["each"]]


def _is_text(name: str, columns: Columns | None) -> bool:
    return not (columns and (columns.is_untyped(name) or columns.type_of(name) in ("integer", "number", "boolean")))


def _typed_unless_text(params: Any, columns: Columns | None) -> Any:
    if not isinstance(params, dict):
        return params
    return {
        name: typed(value, columns.is_untyped(name)) if columns and not _is_text(name, columns) else value
        for name, value in params.items()
    }


def _typed_item(value: Any, texts: set[_Path], final: list[_Path], path: _Path) -> Any:
    if path in texts:
        return value
    if isinstance(value, dict):
        return {name: _typed_item(inner, texts, final, (*path, name)) for name, inner in value.items()}
    if isinstance(value, list):
        return [_typed_item(inner, texts, final, (*path, str(position))) for position, inner in enumerate(value)]
    return typed(value, any(path[: len(above)] == above for above in final))


def _typed_settings(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: inner if name in _NOT_SETTINGS else _typed_settings(inner) for name, inner in value.items()}
    return list(map(_typed_settings, value)) if isinstance(value, list) else typed(value, is_final=False)


def _unshared(value: Any) -> Any:
    """An anchor may be used both where the server has a type and where it has none."""
    if isinstance(value, dict):
        return {name: _unshared(inner) for name, inner in value.items()}
    return list(map(_unshared, value)) if isinstance(value, list) else value


def _entries(section: object) -> Iterator[dict[str, Any]]:
    return (entry for entry in (section if isinstance(section, list) else ()) if isinstance(entry, dict))


def _part(holder: Mapping[str, Any], name: str) -> dict[str, Any]:
    return found if isinstance(found := holder.get(name), dict) else {}
