"""Serializers for what users send. Services read through them, so REST, pages and commands check alike."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from django.utils.dateparse import parse_datetime
from rest_framework import serializers

from controlplane.core.parsing import values
from controlplane.core.parsing.errors import BadValue, FieldError, FieldErrors, Invalid, quote
from controlplane.core.policy.value_types import ValueType

Reader = Callable[[Any], Any]

STRING = {"type": "string"}
OBJECT = {"type": "object", "additionalProperties": {}}
STRINGS = {"type": "array", "items": STRING}
TIME = {"type": "string", "format": "date-time"}


class Checked(serializers.Field[Any, Any, Any, Any]):
    """A field that one of the core's readers checks. `schema` is for OpenAPI: a dict, or a function that makes one."""

    def __init__(self, read: Reader, schema: Any, help_text: str = "", **options: Any) -> None:
        super().__init__(help_text=help_text or None, **{"required": False, **options})
        self.read = read
        self.schema = schema

    def to_representation(self, value: Any) -> Any:
        return value


def of_kind(kind: ValueType, help_text: str = "", **options: Any) -> Checked:
    return Checked(kind.read, kind.schema(), help_text, **options)


class Input(serializers.Serializer[Any]):
    """Unlike `is_valid`, `read` hands back the good fields beside the errors, so later checks still run."""

    def read(self, data: object, errors: FieldErrors) -> dict[str, Any]:
        if not isinstance(data, dict):
            raise Invalid(FieldError("", f"{quote(data)} is not a JSON object."))
        fields: Any = self._declared_fields  # `fields` would copy them all, for each request
        errors.only(data, fields)
        found: dict[str, Any] = {}
        for name, field in fields.items():
            if name not in data:
                if field.required and not self.partial:
                    errors.add(name, "This field is required.", "required")
            elif data[name] is None and field.allow_null:
                found[name] = None
            else:
                with errors.at(name):
                    found[name] = field.read(data[name])
        return found

    def read_or_raise(self, data: object) -> dict[str, Any]:
        errors = FieldErrors()
        found = self.read(data, errors)
        errors.raise_any()
        return found


def without(data: object, *read_only: str) -> object:
    """So that what GET gave can be sent back."""
    return {name: value for name, value in data.items() if name not in read_only} if isinstance(data, dict) else data


def short_text(most: int) -> Callable[[object], str]:
    def read(value: object) -> str:
        if len(found := values.text(value)) > most:
            raise BadValue(f"{len(found):,} characters are too many. Give {most:,} or fewer.")
        return found

    return read


def short_list(value: object, most: int) -> list[Any]:
    if len(items := values.sequence(value)) > most:
        raise BadValue(f"{len(items):,} items are too many. Give {most:,} or fewer.")
    return items


def list_of(read_item: Reader, most: int) -> Reader:
    def read(value: object) -> list[Any]:
        items = short_list(value, most)
        errors = FieldErrors()
        found = []
        for position, item in enumerate(items):
            with errors.at(str(position)):
                found.append(read_item(item))
        errors.raise_any()
        return found

    return read


def moment(value: object) -> datetime:
    """An ISO 8601 time; one without an offset is in UTC."""
    try:
        # In a URL, the + of an offset arrives as a space.
        head, space, offset = values.text(value).strip().upper().rpartition(" ")
        text = f"{head}+{offset}" if space and ":" in head and offset[:1].isdigit() else head + space + offset
        if (found := parse_datetime(text)) and 1970 <= found.year < 9000:
            return found.replace(tzinfo=found.tzinfo or UTC).astimezone(UTC)
    except ValueError:
        pass
    raise BadValue(f"{quote(value)} is not a time. Give ISO 8601, such as 2030-01-31T08:00:00Z.")
