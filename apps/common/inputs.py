"""Serializers for what users send. Services read through them, so REST, pages and commands check alike."""

from collections.abc import Callable, Iterator
from copy import copy
from datetime import UTC, datetime
from functools import cache, cached_property, partial
from typing import Any, cast

from django.utils.dateparse import parse_datetime
from rest_framework import serializers
from rest_framework.exceptions import ErrorDetail, ValidationError
from rest_framework.fields import empty

from controlplane.core.parsing import values
from controlplane.core.parsing.errors import BadValue, FieldError, FieldErrors, Invalid, quote, suggest
from controlplane.core.policy.value_types import ValueType

STRING = {"type": "string"}
OBJECT = {"type": "object", "additionalProperties": {}}
STRINGS = {"type": "array", "items": STRING}
TIME = {"type": "string", "format": "date-time"}


class _NullIsParsed(serializers.Field[Any, Any, Any, Any]):
    """A null that is not allowed is parsed like any other value, so that the error says what was expected."""

    def validate_empty_values(self, data: Any) -> tuple[bool, Any]:
        return (self.allow_null, None) if data is None else super().validate_empty_values(data)


class ParsedField(_NullIsParsed):
    """An optional field that one of the core's parsers checks. Unlike DRF's own, their errors quote the value."""

    def __init__(
        self, parse: Callable[[Any], Any], schema: dict[str, Any], help_text: str = "", **options: Any
    ) -> None:
        super().__init__(help_text=help_text or None, **{"required": False, **options})
        self.parse = parse
        self.schema = schema

    def to_internal_value(self, data: Any) -> Any:
        try:
            return self.parse(data)
        except BadValue as error:
            raise ValidationError(str(error)) from None
        except Invalid as invalid:
            details: Any = [{error.field: ErrorDetail(error.message, error.code)} for error in invalid.errors]
            raise ValidationError(details) from None

    def to_representation(self, value: Any) -> Any:
        return value


def typed_field(value_type: ValueType, help_text: str = "", **options: Any) -> ParsedField:
    return ParsedField(value_type.read, value_type.schema(), help_text, **options)


class BoundedListField(_NullIsParsed, serializers.ListField):
    """An optional list whose length is checked before its items are."""

    def __init__(self, child: serializers.Field[Any, Any, Any, Any], most: int, help_text: str | None = None) -> None:
        super().__init__(child=child, required=False, help_text=help_text)
        self._list = ParsedField(partial(short_list, most=most), {})

    def to_internal_value(self, data: Any) -> Any:
        return super().to_internal_value(self._list.to_internal_value(data))


# It has no docstring, because drf-spectacular would publish that as the description of every subclass.
class InputSerializer(serializers.Serializer[Any], _NullIsParsed):
    @cached_property
    def fields(self) -> Any:
        return dict(super().fields)  # DRF's own mapping is slow to walk, and is walked twice for each job

    def to_internal_value(self, data: Any) -> Any:
        """Also refuses unknown fields, which DRF would ignore."""
        if not isinstance(data, dict):
            raise ValidationError({"": f"{quote(data)} is not a JSON object."})
        unknown = {
            name: ErrorDetail(f"There is no such field.{suggest(name, self.fields)}", "unknown")
            for name in data
            if name not in self.fields
        }
        # DRF skips each absent field by raising, which would slow a bulk submission by a quarter.
        narrowed = copy(self)
        narrowed.fields = {
            name: field
            for name, field in self.fields.items()
            if name in data or field.required or field.default is not empty
        }
        try:
            found = super(InputSerializer, narrowed).to_internal_value(data)
        except ValidationError as error:
            raise ValidationError(unknown | cast("dict[str, Any]", error.detail)) from None
        if unknown:
            raise ValidationError(unknown)
        return found

    @classmethod
    def read(cls, data: object, errors: FieldErrors | None = None, partial: bool = False) -> dict[str, Any]:
        """The validated data, or `Invalid`.

        Given `errors`, it adds to them and returns the good fields, so that the caller's own checks still run.
        """
        try:
            return dict(_shared(cls, partial).run_validation(data))
        except ValidationError as error:
            if errors is None or not isinstance(data, dict):
                raise Invalid(*_flatten(error.detail)) from None
            errors.found += _flatten(error.detail)
            return cls.read({name: value for name, value in data.items() if name not in error.detail}, partial=True)


@cache
def _shared(serializer: type[InputSerializer], partial: bool) -> InputSerializer:
    """Building the fields takes longer than validating a job. Unlike `is_valid`, `run_validation` keeps no state."""
    return serializer(partial=partial)


def _flatten(detail: Any, path: str = "") -> Iterator[FieldError]:
    if isinstance(detail, dict):
        for name, inner in detail.items():
            yield from _flatten(inner, ".".join(filter(None, (path, str(name)))))
    elif isinstance(detail, list):
        for inner in detail:
            yield from _flatten(inner, path)
    else:
        yield FieldError(path, str(detail), detail.code)


def without(data: object, *read_only: str) -> object:
    """Drops read-only fields, so that what GET gave can be sent back."""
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
