"""An app's argument template. A value is put in once: it never splits and is never expanded again."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from controlplane.core.commands.app_spec import AppSpec
from controlplane.core.commands.functions import check_arguments
from controlplane.core.commands.parameters import (
    FREE_TEXT,
    MAX_BYTES,
    MAY_BE_OPTION,
    Parameters,
    as_arguments,
    as_text,
    read_any_params,
    read_object,
    read_params,
    read_value,
    size_of,
    spelling,
)
from controlplane.core.parsing import values
from controlplane.core.parsing.errors import BadValue, FieldErrors, Invalid, quote, suggest

BUILT_IN = ("index", "size", "attempt", "job_id")

_ENOUGH_ERRORS = 20  # an error in one item is often in all
SHELLS = frozenset({"ash", "bash", "csh", "dash", "fish", "ksh", "mksh", "sh", "tcsh", "zsh"})
_SHELL_OPTIONS_WITH_VALUE = re.compile(r"[-+][A-Za-z]*[oO]|--rcfile|--init-file")
_SHELL_SCRIPT_OPTION = re.compile(r"-[A-Za-z]*c[A-Za-z]*|--command(=.*)?", re.DOTALL)
# {{{{name}}}} stands for the text {{name}}. Other braces, as in {{.Id}}, are plain text.
PLACEHOLDER = re.compile(r"\{\{(?P<escaped>\{\{ *[A-Za-z_]\w* *\}\})\}\}|\{\{ *(?P<name>[A-Za-z_]\w*) *\}\}")


def read_command(given: object) -> list[str]:
    if isinstance(given, str):
        raise BadValue(f"No shell splits this text. Give a list of arguments, such as {quote(given.split())}.")
    command = [values.text(argument) for argument in values.sequence(given)]
    if not command or not command[0].strip():
        raise BadValue('Give the program and then its arguments, such as ["echo", "hello"].')
    return command


def check_command(command: Sequence[str], parameters: Parameters) -> None:
    """Refuse placeholders that name nothing, or through which a submitter could choose the code that runs."""
    errors = FieldErrors()
    scripts = set(_shell_scripts(command))
    for position, argument in enumerate(command):
        for name in names_in(argument):
            with errors.at(str(position)):
                if name not in parameters and name not in BUILT_IN:
                    raise BadValue(f"{{{{{name}}}}} is not a parameter.{suggest(name, [*parameters, *BUILT_IN])}")
                kind = parameters[name]["type"] if name in parameters else "integer"
                if kind in FREE_TEXT:
                    _check_free_text(name, kind, argument, position, position in scripts)
    errors.raise_any()


def _check_free_text(name: str, kind: str, argument: str, position: int, in_script: bool) -> None:
    placeholder = f"{{{{{name}}}}}"
    if position == 0:
        raise BadValue(
            f"{placeholder} is free text, so a submitter could run any program. "
            f'Make it a choice: {{"type": "choice", "choices": ["prog-a", "prog-b"]}}.'
        )
    if in_script:
        raise BadValue(
            f"{placeholder} is free text inside a shell script, where it would run as code. "
            f'Pass it as an argument: ["sh", "-c", "program \\"$1\\"", "sh", "{placeholder}"].'
        )
    if kind == "list" and not PLACEHOLDER.fullmatch(argument):
        raise BadValue(f"{placeholder} is a list, so it must stand alone as an argument.")


def _shell_scripts(command: Sequence[str]) -> Iterator[int]:
    """The positions that a shell reads as options or code, also behind a wrapper such as env or timeout."""
    for start, program in enumerate(command):
        if PurePosixPath(program).name not in SHELLS:
            continue
        position = start + 1
        while position < len(command) and command[position].startswith(("-", "+")):
            position += 2 if _SHELL_OPTIONS_WITH_VALUE.fullmatch(command[position]) else 1
        if any(_SHELL_SCRIPT_OPTION.fullmatch(option) for option in command[start + 1 : position]):
            yield from range(start + 1, position + 1)


def names_in(argument: str) -> list[str]:
    return [match["name"] for match in PLACEHOLDER.finditer(argument) if match["name"]]


def read_task_params(spec: AppSpec, given: Mapping[str, Any], most: int = MAX_BYTES) -> dict[str, Any]:
    """All the parameters of one task of an app."""
    if spec.takes_any_params:
        return read_any_params(given, most)
    if spec.task:
        check_arguments(given)
    params = read_params(spec.parameters, given, most=most)
    check_dashes(spec.command, spec.parameters, params)
    return params


def read_shared_params(spec: AppSpec, given: Mapping[str, Any], most: int = MAX_BYTES) -> dict[str, Any]:
    """The parameters of a job whose items may supply the rest."""
    if spec.task:
        check_arguments(given)
    if spec.takes_any_params:
        return read_any_params(given, most)
    return read_params(spec.parameters, given, partial=True, most=most)


def read_items(
    spec: AppSpec, shared: Mapping[str, Any], items: Sequence[Any], most: int = MAX_BYTES
) -> list[dict[str, Any]]:
    """What each of some tasks sets over the parameters that they share."""
    errors = FieldErrors()
    found = []
    base = _Shared(spec, shared, most)
    for position, item in enumerate(items):
        with errors.at(str(position)):
            found.append(base.read_item(_respelled(values.mapping(item), spec.parameters)))
            if spec.task:
                check_arguments(found[-1])
        if len(errors.found) >= _ENOUGH_ERRORS:
            break
    errors.raise_any()
    return found


class _Shared:
    """Shared parameters and defaults, checked and measured once, so that an item costs only its own size."""

    def __init__(self, spec: AppSpec, given: Mapping[str, Any], most: int) -> None:
        self._spec, self._given, self._most = spec, given, most
        self._parameters: Parameters = spec.parameters
        self._values: dict[str, Any] = dict(given) if spec.takes_any_params else {}
        for name, parameter in self._parameters.items():
            if name in given:
                with suppress(BadValue, Invalid):  # it counts as missing, since an item may replace it
                    self._values[name] = read_value(parameter, given[name])
            elif "default" in parameter:
                self._values[name] = parameter["default"]
        self._missing = (self._parameters.keys() | given.keys()) - self._values.keys()
        self._sizes = {name: size_of({name: value}) for name, value in self._values.items()}
        self._room = most - sum(self._sizes.values())
        self._dashed = {
            name for name, declared in self._parameters.items() if _dashed(declared, self._values.get(name))
        }
        self._leading = set(filter(None, map(_leading_placeholders, spec.command)))

    def read_item(self, item: Mapping[str, Any]) -> dict[str, Any]:
        with suppress(BadValue, Invalid):
            if self._spec.takes_any_params:
                if self._fits(own := read_object(item)):
                    return dict(own)
            elif self._missing <= item.keys() <= self._parameters.keys():
                own = {name: read_value(self._parameters[name], value) for name, value in item.items()}
                if self._fits(own) and not self._has_dash(own):
                    return own
        # The full check costs the shared size, but it lists every error.
        params = read_task_params(self._spec, {**self._given, **item}, self._most)
        return {name: params[name] for name in item}

    def _fits(self, own: Mapping[str, Any]) -> bool:
        excess = (size_of(own) if own else 0) - self._room
        return excess <= 0 or excess <= sum(self._sizes.get(name, 0) for name in own)

    def _has_dash(self, own: Mapping[str, Any]) -> bool:
        for names in self._leading:
            for name in names:
                if _dashed(self._parameters[name], own[name]) if name in own else name in self._dashed:
                    return True
                if own.get(name, self._values.get(name)) != "":
                    break
        return False


def _respelled(item: dict[str, Any], parameters: Parameters) -> dict[str, Any]:
    if not parameters or item.keys() <= parameters.keys():
        return item
    known = {name.lower(): name for name in parameters}
    found = {known.get(spelling(name), name): value for name, value in item.items()}
    if len(found) < len(item):
        raise BadValue(f"Two of {quote(list(item))} name the same parameter. Keep one.")
    return found


def check_dashes(command: Sequence[str], parameters: Parameters, params: Mapping[str, Any]) -> None:
    """Refuse free text that the program would take for an option."""
    errors = FieldErrors()
    leading = (
        next((name for name in _leading_placeholders(argument) if params.get(name) != ""), "") for argument in command
    )
    for name in dict.fromkeys(leading):
        if name in parameters and (dashed := _dashed(parameters[name], params[name])):
            errors.add(
                name,
                f'{quote(dashed)} begins with "-", so the program would read it as an option. '
                'Begin a path with "./", or set allow_dash on the parameter.',
            )
    errors.raise_any()


def _dashed(parameter: Mapping[str, Any], value: Any) -> str:
    """The first text in a value that begins with a dash and may not."""
    if parameter["type"] in MAY_BE_OPTION and not parameter.get("allow_dash"):
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, str) and item.startswith("-"):
                return item
    return ""


def _leading_placeholders(argument: str) -> tuple[str, ...]:
    """The first of these that is not empty supplies the argument's first character."""
    names, position = [], 0
    while (match := PLACEHOLDER.match(argument, position)) and match["name"]:
        names.append(match["name"])
        position = match.end()
    return tuple(names)


def render(command: Sequence[str], params: Mapping[str, Any]) -> list[str]:
    arguments = []
    for argument in command:
        whole = PLACEHOLDER.fullmatch(argument)
        if whole and isinstance(items := params.get(whole["name"]), list):
            arguments += as_arguments(items)
        else:
            arguments.append(
                PLACEHOLDER.sub(lambda match: match["escaped"] or as_text(params[match["name"]]), argument)
            )
    return arguments
