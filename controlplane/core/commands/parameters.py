"""An app's typed parameters, and the values that a job gives for them."""

import json
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from controlplane.core.parsing import names, values
from controlplane.core.parsing.errors import BadValue, FieldErrors, Invalid, quote
from controlplane.core.parsing.units import format_size

MAX_BYTES = 64 * 1024
MAX_BYTES_OF_STEP = 2**20  # for a workflow's step that is one call of a function, which may gather many results
FREE_TEXT = ("string", "list", "object")

_JSON = json.JSONEncoder(ensure_ascii=False)
_OPTIONS = {
    "string": ("allow_dash",),
    "integer": ("min", "max"),
    "number": ("min", "max"),
    "boolean": (),
    "choice": ("choices",),
    "list": ("allow_dash",),
    "object": (),
}

TYPES = tuple(_OPTIONS)
# Not an object: its JSON begins with a dash only as a negative number, which any numeric parameter may be.
MAY_BE_OPTION = tuple(kind for kind, options in _OPTIONS.items() if "allow_dash" in options)
Parameters = Mapping[str, Mapping[str, Any]]


def read_parameters(given: object) -> dict[str, dict[str, Any]]:
    errors = FieldErrors()
    found: dict[str, dict[str, Any]] = {}
    variables: dict[str, str] = {}
    for name, declared in values.mapping(given).items():
        with errors.at(name):
            name = names.identifier(name)
            if variables.setdefault(name.upper(), name) != name:
                raise BadValue(f"It differs only in case from {variables[name.upper()]}. Rename one of them.")
            found[name] = _read_parameter(values.mapping(declared))
    errors.raise_any()
    return found


def _read_parameter(given: dict[str, Any]) -> dict[str, Any]:
    errors = FieldErrors()
    with errors.at("type"):
        found: dict[str, Any] = {"type": values.choice(given.get("type", "string"), list(_OPTIONS))}
    errors.raise_any()

    readers: dict[str, Callable[[object], Any]] = {
        "description": values.text,
        "allow_dash": values.boolean,
        "min": values.number,
        "max": values.number,
        "choices": lambda listed: [values.text(option) for option in values.sequence(listed)],
    }
    options = ("description", *_OPTIONS[found["type"]])
    for option in given:
        if option in readers and option not in options:
            types = " or ".join(kind for kind in TYPES if option in _OPTIONS[kind])
            errors.add(option, f"This needs the type {types}, and the parameter's is {found['type']}.", "unknown")
        elif option not in ("type", "default", *options):
            errors.unknown(option, ("type", "default", *options))
    for option in options:
        if option in given:
            with errors.at(option):
                found[option] = readers[option](given[option])
    errors.raise_any()

    if found["type"] == "choice" and not found.get("choices"):
        errors.add("choices", 'A choice needs its options, such as ["fast", "exact"].', "required")
    elif "min" in found and "max" in found and found["min"] > found["max"]:
        errors.add("min", f"{found['min']} is above max ({found['max']}), so no value would fit.")
    elif "default" in given:
        with errors.at("default"):
            found["default"] = read_value(found, given["default"])
    errors.raise_any()
    return found


def read_params(
    parameters: Parameters, given: Mapping[str, Any], partial: bool = False, most: int = MAX_BYTES
) -> dict[str, Any]:
    """A value for every parameter: the given one, or its default. With `partial`, none is required."""
    errors = FieldErrors()
    found = {}
    for name in given:
        if name not in parameters:
            errors.unknown(name, parameters, "parameter")
    for name, parameter in parameters.items():
        if name in given:
            with errors.at(name):
                found[name] = read_value(parameter, given[name])
        elif "default" in parameter:
            found[name] = parameter["default"]
        elif not partial:
            errors.add(name, f"This {parameter['type']} parameter is required.", "required")
    _check_size(found, most, errors)
    errors.raise_any()
    return found


def read_any_params(given: Mapping[str, Any], most: int = MAX_BYTES) -> dict[str, Any]:
    """For a function that declares no parameters."""
    errors, found = FieldErrors(), read_object(dict(given))
    _check_size(found, most, errors)
    errors.raise_any()
    return dict(found)


def _check_size(params: Mapping[str, Any], most: int, errors: FieldErrors) -> None:
    if (length := size_of(params)) > most:
        limit = format_size(most)
        errors.add("", f"The parameters take {length:,} bytes. The limit is {limit} for a task.", "too_large")


def size_of(params: Mapping[str, Any]) -> int:
    """In bytes of JSON. Unless there are none, it is the sum of each parameter's size alone."""
    return len(_JSON.encode(params).encode())


def read_value(parameter: Mapping[str, Any], value: object) -> Any:
    match parameter["type"]:
        case "integer":
            return values.integer(value, parameter.get("min"), parameter.get("max"))
        case "number":
            return values.number(value, parameter.get("min"), parameter.get("max"))
        case "boolean":
            return values.boolean(value)
        case "choice":
            return values.choice(value, parameter["choices"])
        case "object":
            return read_object(value)
        case "list":
            return [_read_item(item) for item in _as_list(value)]
    return values.text(value)


def _as_list(value: object) -> list[Any]:
    try:
        if isinstance(value, str) and value.lstrip().startswith("["):  # from a command line or a table
            value = values.load_json(values.text(value).encode())
        return values.sequence(value)
    except BadValue as error:
        raise BadValue(f'{error} Give a JSON list, such as ["a", "b"].') from None


def read_object(value: object) -> Any:
    """Any JSON value. Text is a string, never JSON to decode: whoever reads what people type decodes that."""
    values.check_nesting(value)
    if error := next(values.unstorable(value), None):
        raise Invalid(error)
    return value


def _read_item(item: object) -> str | float:
    if isinstance(item, str):
        return values.text(item)
    if isinstance(item, bool) or not isinstance(item, int | float):
        raise BadValue(f"{quote(item)} cannot be an item of a list. Give strings or numbers.")
    return values.number(item)


def for_placeholders(parameters: Parameters, params: Mapping[str, Any]) -> dict[str, Any]:
    """The declared parameters' values, with each object as its JSON text, so that it is always one argument."""
    return {
        name: as_json(value) if parameters[name]["type"] == "object" else value
        for name, value in params.items()
        if name in parameters
    }


def as_json(value: object) -> str:
    return _JSON.encode(value)


def as_text(value: object) -> str:
    """A parameter's value as a program receives it."""
    if isinstance(value, str):
        return value
    if isinstance(value, list) and float in map(type, value):
        return f"[{', '.join(_in_json(value))}]"
    return in_full(value) if isinstance(value, float) else _JSON.encode(value)


def as_arguments(items: list[Any]) -> list[str]:
    texts = _in_json(items) if float in map(type, items) else map(str, items)
    return [item if isinstance(item, str) else text for item, text in zip(items, texts, strict=True)]


def in_full(number: float) -> str:
    """Without an exponent, which bc, sort -n and many other programs do not read."""
    text = repr(number)
    return f"{Decimal(text):f}" if "e" in text else text


def _in_json(items: list[Any]) -> list[str]:
    texts = [in_full(item) if isinstance(item, float) else _JSON.encode(item) for item in items]
    # 1e300 grows fifty times, and the system limits the size of a program's arguments and variables.
    return texts if sum(map(len, texts)) <= MAX_BYTES else list(map(_JSON.encode, items))


def spelling(name: str) -> str:
    """A table's header says "Input File" for input_file."""
    return "_".join(name.lower().replace("-", " ").split())
