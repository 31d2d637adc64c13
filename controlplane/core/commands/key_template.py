"""A concurrency key, and an app's template for one, such as customer-{{kwargs.customer|args.0}}."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from controlplane.core.commands.app_spec import AppSpec
from controlplane.core.commands.parameters import as_text
from controlplane.core.parsing import values
from controlplane.core.parsing.errors import BadValue, FieldError, Invalid, quote, suggest

MAX_LENGTH = 200

_PLACEHOLDER = re.compile(r"\{\{(.*?)\}\}")
_PATH = re.compile(r"[A-Za-z_]\w*(\.[\w-]+)*")
_OF_A_TASK = re.compile(r"args\.[0-9]{1,6}(\..*)?|kwargs\..*")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


def read_key(given: object) -> str:
    if not (key := values.text(given).strip()):
        raise BadValue('A key cannot be empty. Give one such as "customer-17".')
    if len(key) > MAX_LENGTH:
        raise BadValue(f"{quote(key)} has {len(key):,} characters. A key has {MAX_LENGTH} or fewer.")
    if _CONTROL.search(key):
        raise BadValue(f"{quote(key)} holds a line break or another control character. A key is one line of text.")
    return key


def _choices(inside: str) -> list[str]:
    return [path.strip() for path in inside.split("|")]


def paths_in(template: str) -> Iterator[str]:
    return (path for inside in _PLACEHOLDER.findall(template) for path in _choices(inside))


def check_template(template: str, parameters: Mapping[str, Any] | None, is_task: bool) -> None:
    """`parameters` is None for a function that takes any."""
    for path in paths_in(template):
        shown, (name, _, rest) = f"{{{{{path}}}}}", path.partition(".")
        if is_task and not (_PATH.fullmatch(path) and _OF_A_TASK.fullmatch(path)):
            raise BadValue(f"{shown} is no argument of a task. Give one such as {{{{args.0}}}} or {{{{kwargs.user}}}}.")
        if not _PATH.fullmatch(path):
            raise BadValue(f"{shown} names no parameter. Give one such as {{{{customer}}}} or {{{{order.customer}}}}.")
        if parameters is not None and name not in parameters:
            raise BadValue(f"{shown} is not a parameter.{suggest(name, parameters)}")
        if parameters is not None and rest and parameters[name]["type"] not in ("object", "list"):
            raise BadValue(f"{shown} looks into {name}, which is a {parameters[name]['type']}. Give {{{{{name}}}}}.")


def fill(template: str, params: Mapping[str, Any]) -> str:
    """Raises `Invalid` at the parameter that is missing or will not do."""
    used = []

    def text_for(match: re.Match[str]) -> str:
        paths = _choices(match[1])
        path, value = next(((p, found) for p in paths if (found := _at(params, p)) is not None), (paths[0], None))
        if value is None or isinstance(value, dict | list):
            fault = "It has no value" if value is None else f"{quote(value)} is not text or a number"
            raise Invalid(FieldError(path, f"{fault}, and the app's concurrency key {quote(template)} is made of it."))
        used.append(path)
        return as_text(value)

    try:
        return read_key(_PLACEHOLDER.sub(text_for, template))
    except BadValue as error:
        raise Invalid(FieldError(used[0], f"The app's concurrency key is made of it. {error}")) from None


def _at(value: Any, path: str) -> Any:
    for step in path.split("."):
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            value = value.get(step) if isinstance(value, Mapping) else None
    return value


def concurrency_for(spec: AppSpec, params: Mapping[str, Any]) -> dict[str, Any] | None:
    """What the app gives a job with these parameters."""
    return spec.concurrency and spec.concurrency | {"key": fill(spec.concurrency["key"], params)}


def parameters_in(spec: AppSpec) -> set[str]:
    """Those that the app's key is made of."""
    return {path.partition(".")[0] for path in paths_in(spec.concurrency["key"])} if spec.concurrency else set()
