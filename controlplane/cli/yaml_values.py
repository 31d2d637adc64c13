"""The places in a YAML file where the server has no type by which to read a value, so that YAML's spelling decides."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

from controlplane.cli import untyped
from controlplane.cli.columns import Columns, columns_of
from controlplane.core.commands.app_spec import TASK_PARAMETERS


class Unquoted(str):
    """A scalar that was written without quotes."""

    __slots__ = ()


def typed(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: typed(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return list(map(typed, value))
    return untyped.scalar(str(value)) if isinstance(value, Unquoted) else value


def typed_params(params: Any, columns: Columns | None) -> Any:
    if not (columns and isinstance(params, dict)):
        return params
    return {name: typed(value) if columns.is_untyped(name) else value for name, value in params.items()}


def typed_configuration(content: dict[str, Any], stored_app: Callable[[str], dict[str, Any] | None]) -> dict[str, Any]:
    """With the defaults of `object` parameters typed, and the parameters of schedules' jobs.

    What is malformed is passed over, for the server to refuse.
    """
    content = dict(_unshared(content))
    listed = {}
    for app in _entries(content.get("apps")):
        declared = _part(app, "parameters")
        kinds = {name: {"type": str(_part(declared, name).get("type")).strip().lower()} for name in declared}
        for name, parameter in declared.items():
            if kinds[name]["type"] == "object" and "default" in parameter:
                parameter["default"] = typed(parameter["default"])
        if app.get("celery_task") or app.get("django_task"):
            kinds = TASK_PARAMETERS
        listed[str(app.get("name"))] = {"function": app.get("function"), "parameters": kinds}

    @cache
    def columns(app: str) -> Columns | None:
        return columns_of(listed.get(app) or stored_app(app))

    for schedule in _entries(content.get("schedules")):
        job = _part(schedule, "job")
        for call in (job, _part(job, "driver")):
            if call.get("params") and "app" in call:
                call["params"] = typed_params(call["params"], columns(str(call["app"])))
        for shape in (_part(job, "array"), _part(job, "group")):
            if isinstance(shape.get("items"), list) and "app" in job:
                shape["items"] = [typed_params(item, columns(str(job["app"]))) for item in shape["items"]]
    return content


def _unshared(value: Any) -> Any:
    """An anchor may be used both where the server has a type and where it has none."""
    if isinstance(value, dict):
        return {name: _unshared(inner) for name, inner in value.items()}
    return list(map(_unshared, value)) if isinstance(value, list) else value


def _entries(section: object) -> Iterator[dict[str, Any]]:
    return (entry for entry in (section if isinstance(section, list) else ()) if isinstance(entry, dict))


def _part(holder: Mapping[str, Any], name: str) -> dict[str, Any]:
    return found if isinstance(found := holder.get(name), dict) else {}
