"""The fields for an app's or a workflow's parameters, and reading what is typed in them."""

from collections.abc import Mapping
from typing import Any

from django import forms

from apps.dashboard.forms.base import choice, text
from controlplane.core.commands.parameters import as_json, as_text
from controlplane.core.parsing import values
from controlplane.core.parsing.errors import BadValue, FieldError, FieldErrors, Invalid


def parameter_field(name: str, parameter: Mapping[str, Any]) -> forms.Field:
    default, is_object = default_as_typed(parameter), parameter["type"] == "object"
    if options := parameter.get("choices") or (parameter["type"] == "boolean" and ["false", "true"]):
        return choice(name, options, parameter.get("description", ""), initial=default)
    bounds = [f"{word} {parameter[end]}" for word, end in (("from", "min"), ("up to", "max")) if end in parameter]
    kind = {"list": 'list, as ["a", "b"]', "object": "any JSON value"}.get(parameter["type"], parameter["type"])
    about = " ".join(filter(None, [parameter.get("description"), f"({', '.join([kind, *bounds])})"]))
    return text(name, about, default, 3 * is_object, required="default" not in parameter, strip=False)


def default_as_typed(parameter: Mapping[str, Any]) -> str:
    if "default" not in parameter:
        return ""
    return as_json(parameter["default"]) if parameter["type"] == "object" else as_text(parameter["default"])


def read_json(field: str, typed: str) -> Any:
    try:
        return values.load_json(typed.encode())
    except BadValue as error:
        raise Invalid(
            FieldError(field, f'{error} In JSON, names and text need double quotes, as in {{"a": "b"}}.')
        ) from None


def read_typed_params(form: forms.Form, parameters: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """From the fields named `params.NAME`."""
    errors, params = FieldErrors(), {}
    for name, parameter in parameters.items():
        # A menu cannot be left empty, so its default counts as not given, and follows a new version.
        if (typed := form.cleaned_data[f"params.{name}"]) and typed != form.fields[f"params.{name}"].initial:
            with errors.at(f"params.{name}"):
                params[name] = read_json("", typed) if parameter["type"] == "object" else typed
    errors.raise_any()
    return params
