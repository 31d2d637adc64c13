"""The fields for an app's or a workflow's parameters, and reading what is typed in them."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from django import forms

from apps.dashboard.forms.base import ServiceForm
from apps.dashboard.forms.fields import refuse_thousands, text, with_plain_breaks
from controlplane.core.commands.parameters import Parameters, as_json, as_text, read_value
from controlplane.core.parsing import values
from controlplane.core.parsing.errors import BadValue, FieldError, FieldErrors, Invalid

_PREFIX = "params."
_MOST_LEFT_OVER = 100


def as_typed(parameter: Mapping[str, Any], value: object) -> str:
    return as_json(value) if parameter.get("type") == "object" else as_text(value)


def default_as_typed(parameter: Mapping[str, Any]) -> str:
    return as_typed(parameter, parameter["default"]) if "default" in parameter else ""


def read_json(field: str, typed: str) -> Any:
    try:
        return values.load_json(typed.encode())
    except BadValue as error:
        raise Invalid(
            FieldError(field, f'{error} In JSON, names and text need double quotes, as in {{"a": "b"}}.')
        ) from None


class _Menu(forms.ChoiceField):
    def to_python(self, value: Any) -> str:
        return with_plain_breaks(super().to_python(value) or "")

    def valid_value(self, value: str) -> bool:
        """The service refuses it, and names the choices."""
        return True


def _field(name: str, parameter: Mapping[str, Any], value: str) -> forms.Field:
    default, is_required = default_as_typed(parameter), "default" not in parameter
    if options := parameter.get("choices") or (parameter["type"] == "boolean" and ["false", "true"]):
        # A value that is no choice any more is kept, so that it is refused by name and not silently replaced.
        listed = [(option, option) for option in dict.fromkeys([*options, value]) if option]
        first = ("", "choose" if is_required else f"default ({default})")
        about = parameter.get("description", "")
        return _Menu(label=name, choices=[first, *listed], help_text=about, required=is_required and "" not in options)
    bounds = [f"{word} {parameter[end]}" for word, end in (("from", "min"), ("up to", "max")) if end in parameter]
    kind = {"list": 'list, as ["a", "b"]', "object": "any JSON value"}.get(parameter["type"], parameter["type"])
    about = " ".join(filter(None, [parameter.get("description"), f"({', '.join([kind, *bounds])})"]))
    lines, checks = 3 * (parameter["type"] == "object"), [refuse_thousands] * (parameter["type"] == "integer")
    return text(name, about, default, lines, required=is_required, strip=False, validators=checks)


class ParametersForm(ServiceForm):
    """Has a field `params.NAME` for each parameter, or one field `params` for a function that takes any."""

    def add_parameters(
        self, parameters: Parameters, earlier: Mapping[str, Any], takes_any: bool = False
    ) -> dict[str, forms.Field]:
        """`earlier` holds the values to fill in. A value whose parameter has gone gets a field too, so none is lost."""
        self._parameters = parameters
        fields: dict[str, forms.Field] = {}
        if takes_any or self.data.get("params"):
            about = "A JSON object. The function gets them as keyword arguments."
            fields["params"] = text("Arguments", about, '{"source": "a.png", "width": 800}', 5)
        if takes_any:
            typed = {"params": as_json(earlier) if earlier else ""}
        else:
            typed = {_PREFIX + name: as_typed(parameters.get(name, {}), value) for name, value in earlier.items()}
        self.initial = {**self.initial, **typed}
        typed |= {name: value for name, value in self.data.items() if name.startswith(_PREFIX) and value}
        for name, parameter in parameters.items():
            fields[_PREFIX + name] = field = _field(name, parameter, typed.get(_PREFIX + name, ""))
            field.required = field.required and earlier.get(name) != ""
        for name in [name for name in typed if name not in fields][:_MOST_LEFT_OVER]:
            about = (
                "" if takes_any else "This is no longer a parameter. Move its value to the right field, or clear it."
            )
            fields[name] = text(name.removeprefix(_PREFIX), about, strip=False)
        self.fields |= fields
        return fields

    def params(self) -> Any:
        errors, params = FieldErrors(), read_json("params", self.cleaned_data.get("params") or "{}")
        for field, typed in self.cleaned_data.items():
            if field.startswith(_PREFIX) and typed and isinstance(params, dict):
                with errors.at(field):
                    name = field.removeprefix(_PREFIX)
                    params[name] = _read(self._parameters.get(name), typed)
        errors.raise_any()
        return params


def _read(parameter: Mapping[str, Any] | None, typed: str) -> Any:
    if parameter and parameter["type"] == "object":
        return read_json("", typed)
    with suppress(BadValue):  # it may hold a placeholder, and otherwise the service refuses it
        return read_value(parameter, typed) if parameter else typed
    return typed
