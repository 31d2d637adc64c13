from collections.abc import Mapping
from typing import Any

from rest_framework import serializers

from apps.catalog.models import App
from apps.common.inputs import (
    OBJECT,
    STRING,
    STRINGS,
    BoundedListField,
    InputSerializer,
    ParsedField,
    short_text,
    typed_field,
)
from controlplane.core.commands.app_spec import KINDS, TASK_PARAMETERS
from controlplane.core.commands.functions import read_python, read_target, read_task_name
from controlplane.core.commands.key_template import read_key
from controlplane.core.commands.mounts import read_mount
from controlplane.core.commands.parameters import TYPES, read_parameters
from controlplane.core.commands.template import read_command
from controlplane.core.parsing import names, units, values
from controlplane.core.parsing.errors import BadValue, FieldErrors, quote
from controlplane.core.parsing.patterns import read_pattern
from controlplane.core.policy.value_types import Choice, Count, Switch
from controlplane.core.scheduling.concurrency import MAX_LIMIT
from controlplane.core.scheduling.needs import read_requires

_TEXT_BY_NAME = {"type": "object", "additionalProperties": STRING}
_PARAMETER = {
    "type": "object",
    "properties": {
        "type": {"type": "string", "enum": list(TYPES)},
        "default": {"description": "A parameter without one is required."},
        "min": {"type": "number"},
        "max": {"type": "number"},
        "choices": STRINGS,
        "allow_dash": {"type": "boolean"},
        "description": STRING,
    },
}
PARAMETERS = OBJECT | {"additionalProperties": _PARAMETER}
_COMMAND = "The program and its arguments, with {{placeholders}}. Other kinds of app have none."
_WAYS = Choice("spawn", "notify")
_READY = {"oneOf": [_WAYS.schema(), {"type": "object", "properties": {"output": STRING}, "required": ["output"]}]}
REQUIRES = {
    "type": "object",
    "properties": {
        "labels": _TEXT_BY_NAME,
        "cpus": {"type": "number"},
        "memory": {"oneOf": [{"type": "integer"}, {"type": "string", "example": "2GiB"}]},
        "gpus": {"type": "integer"},
    },
}


def _read_command(given: object) -> list[str]:
    return [] if given is None or given == [] else read_command(given)


def check_what_runs(fields: Mapping[str, Any], errors: FieldErrors) -> None:
    """Exactly one of a command, a function and a project's task."""
    if any(error.field.partition(".")[0] in KINDS for error in errors.found):
        return
    given = [kind for kind in KINDS if fields.get(kind)]
    if len(given) > 1:
        errors.add(given[1], f"Give a {given[0]} or a {given[1]}, not both.")
    elif not given:
        errors.add(
            "command",
            'Give a command, such as ["echo", "hello"], or a function, such as "imaging.jobs:resize".',
            "required",
        )
    elif given == ["command"] and fields.get("python"):
        errors.add("python", "Only a function has this. A command names its interpreter as its first argument.")
    elif given[0].endswith("_task"):
        _check_task(fields, errors)


def _check_task(fields: Mapping[str, Any], errors: FieldErrors) -> None:
    if fields.get("python"):
        errors.add("python", "A task runs in its worker's interpreter. Start the worker with --python.")
    if fields.get("cwd"):
        errors.add("cwd", "A task runs in its worker's folder. Start the worker there.")
    if fields.get("mounts"):
        errors.add("mounts", "A task never runs in a sandbox, and sees what its worker sees. Leave this out.")
    if fields.get("parameters") not in (None, {}, TASK_PARAMETERS):
        errors.add("parameters", "A task's parameters are always args and kwargs. Leave this out.")


def _read_env(given: object) -> dict[str, str]:
    errors = FieldErrors()
    found = {}
    for name, value in values.mapping(given).items():
        with errors.at(name):
            found[names.variable(name)] = values.text(value)
    errors.raise_any()
    return found


def _read_ready(given: object) -> str | dict[str, str]:
    if not isinstance(given, dict):
        if isinstance(given, str) and given.strip().lower() in _WAYS.choices:
            return _WAYS.read(given)
        raise BadValue(f'{quote(given)} is no way to be ready. Give "spawn", "notify" or {{"output": "PATTERN"}}.')
    errors = FieldErrors()
    errors.only(given, ["output"])
    with errors.at("output"):
        pattern = read_pattern(given.get("output", ""))
    errors.raise_any()
    return {"output": pattern}


class ConcurrencyInput(InputSerializer):
    key = ParsedField(read_key, STRING, "Jobs share it within one top-level queue.", required=True)
    limit = typed_field(Count(1, MAX_LIMIT), "How many jobs may hold the key at once; by default 1.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        """It is always given whole, also in a PATCH, where DRF neither requires a field nor fills in a default."""
        if "key" not in attrs:
            raise serializers.ValidationError({"key": "This field is required."}, "required")
        return {"key": attrs["key"], "limit": attrs.get("limit", 1)}


class AppInput(InputSerializer):
    name = ParsedField(names.app, STRING, required=True)
    description = ParsedField(short_text(2000), STRING)
    command = ParsedField(_read_command, STRINGS, _COMMAND)
    function = ParsedField(read_target, STRING, "In place of command: package.module:name.", allow_null=True)
    python = ParsedField(read_python, STRING, "A function's interpreter; by default the worker's.", allow_null=True)
    celery_task = ParsedField(read_task_name, STRING, "In place of command: a Celery task's name.", allow_null=True)
    django_task = ParsedField(read_task_name, STRING, "In place of command: a Django task's path.", allow_null=True)
    parameters = ParsedField(read_parameters, PARAMETERS)
    queue = ParsedField(names.queue, STRING, "For jobs that name none.")
    env = ParsedField(_read_env, _TEXT_BY_NAME)
    pass_env = BoundedListField(
        ParsedField(names.variable, STRING), 100, "Secrets that a worker must offer with --pass-env."
    )
    cwd = ParsedField(short_text(4096), STRING, allow_null=True)
    mounts = BoundedListField(
        ParsedField(lambda value: str(read_mount(value)), STRING),
        100,
        "What a sandbox shows besides cwd: PATH to read, or PATH:rw to write.",
    )
    ready = ParsedField(_read_ready, _READY, "When an attempt counts as started up; by default spawn.")
    requires = ParsedField(read_requires, REQUIRES)
    concurrency = ConcurrencyInput(
        required=False, allow_null=True, help_text="For jobs that give none. The key may hold {{placeholders}}."
    )
    rate_limit = ParsedField(
        lambda value: str(units.rate(value)), STRING, "Starts, evenly spaced, such as 10/m.", allow_null=True
    )
    archived = typed_field(Switch(), "An archived app takes no new jobs.")


class AppSerializer(AppInput):
    command = ParsedField(_read_command, STRINGS, _COMMAND, required=True)
    version = serializers.IntegerField(read_only=True, allow_null=True, help_text="The number of its latest version.")
    created_at = serializers.DateTimeField()
    updated_at = serializers.DateTimeField()
    warnings = serializers.ListField(child=serializers.CharField(), read_only=True)

    def to_representation(self, app: App) -> dict[str, Any]:
        times = {"created_at": app.created_at, "updated_at": app.definition.created_at}
        own = {"name": app.name, "archived": app.archived, "rate_limit": app.rate_limit, "warnings": app.warnings}
        own["version"] = app.definition.number
        return super().to_representation(own | app.definition.parsed.as_dict() | times)


class AppChangeSerializer(serializers.Serializer[Any]):
    field = serializers.CharField(help_text="Such as command, env.MODE or parameters.width.")
    before = serializers.JSONField(allow_null=True, help_text="Null if it was not set.")
    after = serializers.JSONField(allow_null=True)


class AppVersionSerializer(serializers.Serializer[Any]):
    number = serializers.IntegerField(source="definition.number")
    author = serializers.CharField(source="definition.author")
    created_at = serializers.DateTimeField(source="definition.created_at")
    restored_from = serializers.IntegerField(source="definition.restored_from", allow_null=True)
    changes = AppChangeSerializer(many=True, help_text="From the version before it.")
    definition = serializers.DictField(source="definition.fields", help_text="The app's fields, as they were.")


def _read_task_path(given: object) -> str:
    parts = (path := read_task_name(given)).split(".")
    if len(parts) < 2 or not all(part.isidentifier() for part in parts):
        raise BadValue(f'{quote(path)} is not the path of a task. Give one such as "shop.tasks.send_receipt".')
    return path


def _read_project_queue(given: object) -> str:
    if not (name := short_text(1000)(given)):
        raise BadValue('The name is empty. Give one such as "default".')
    return name


class DjangoTaskInput(InputSerializer):
    task = ParsedField(_read_task_path, STRING, "Its module and name, such as shop.tasks.send_receipt.", required=True)
    queue = ParsedField(_read_project_queue, STRING, "Django's name for the queue; by default default_queue.")
    default_queue = ParsedField(_read_project_queue, STRING, "The queue that a new app gets; by default `default`.")
    description = ParsedField(short_text(2000), STRING, "For a new app.")


class DjangoTaskSerializer(serializers.Serializer[Any]):
    app = serializers.CharField(help_text="The task's path, unless that is taken or cannot be an app's name.")
    queue = serializers.CharField(help_text="Mulligan's name for the queue.")
