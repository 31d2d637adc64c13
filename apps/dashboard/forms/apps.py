import json
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from django import forms

from apps.accounts.permissions import Actor
from apps.catalog.models import App
from apps.dashboard.forms import splitting
from apps.dashboard.forms.editing import EditForm
from apps.dashboard.forms.fields import Row, Rows, choice, count, offer, text
from apps.dashboard.forms.jobs import CONCURRENCY_FIELDS, concurrency_as_typed, read_concurrency
from apps.dashboard.forms.parameters import default_as_typed, read_json
from apps.queues.queries import queue_names
from controlplane.core.commands.parameters import MAY_BE_OPTION, as_text, read_value
from controlplane.core.parsing import units
from controlplane.core.parsing.errors import BadValue, FieldError, FieldErrors, Invalid
from controlplane.core.scheduling.fleet import PROJECT_LABELS

_COLUMNS = ("name", "type", "needed", "default", "choices", "min", "max", "dash", "description")
_AMOUNTS = ("cpus", "memory", "gpus")
_KINDS = {"command": "a command", "function": "a Python function", "celery": "a Celery task", "django": "a Django task"}
# And not the shell's test, `[ "$a" = b ]`.
_LIST = re.compile(r"""\[(\s*"[^"]*"\s*[,\]]|\s*['“‘][^'”’]*['”’]\s*,|["'“‘])""")  # noqa: RUF001


class AppForm(EditForm[App]):
    name = text("Name", required=True)
    description = text("Description", strip=False)
    runs = forms.ChoiceField(label="It runs", choices=list(_KINDS.items()), required=False)
    command = text(
        "Command", "Quoted as for a shell, or as a JSON list. No shell runs it.", "convert {{source}} out.png", 2
    )
    function = text("Function", "It gets a job's parameters as keyword arguments.", "imaging.jobs:resize")
    task = text("Task", "Its name, as a worker's project declares it.", "shop.tasks.send_receipt", strip=False)
    python = text("Python", "A path, or a name on the PATH. By default the worker's.", ".venv/bin/python")
    cwd = text("Folder", "By default the worker's.")
    mounts = text("Mounts", "What a sandbox shows besides the folder. Add :rw to write.", "/data/models /data/out:rw")
    queue = choice("Queue", (), "For jobs that name none.")
    rate_limit = count("Rate limit", "Starts, evenly spaced over all workers, such as 10/m.", "no limit")
    concurrency_key = text(
        "Concurrency key", "Jobs with the same key take turns. It may hold parameters.", "customer-{{customer}}"
    )
    concurrency_limit = count("Jobs for each key", "How many may hold one key at once.", "1")
    ready = choice(
        "Ready", ("spawn", "notify", "output"), "Once started; when it says so; or when it writes the pattern."
    )
    pattern = text("Ready pattern", placeholder="^Listening on", strip=False)
    env = text("Environment", "One on each line, as in a .env file.", "MODE=fast\nGREETING='good day'", 2)
    pass_env = text("Secrets", "Names that a worker must offer with --pass-env.")
    labels = text("Labels", "That a worker must have.", "gpu=a100")
    cpus = text("CPUs")
    memory = text("Memory", "It is killed past this.", "2GiB")
    gpus = text("GPUs")
    parameter = Rows(*_COLUMNS, menus=["type", "needed", "dash"])

    tables = {"parameters": "Parameter"}
    lists = {"pass_env": "", "mounts": ""}
    headings = {"pass_env": "What a worker must have"}
    shown_at = {"celery_task": "task", "django_task": "task", "ready.": "pattern", "requires.labels": "labels"} | {
        f"requires.{name}": name for name in _AMOUNTS
    }
    shown_at |= CONCURRENCY_FIELDS

    def __init__(self, data: Any, row: App | None, actor: Actor) -> None:
        super().__init__(data, row, actor)
        self.fields["queue"].initial = "default"
        # A member may not see the queue of a shared app.
        offer(self.fields["queue"], queue_names(actor) + ([row.definition.parsed.queue] if row else []))
        self.fields["name"].disabled = row is not None
        if row and row.declared_rate_limit:
            self.fields["rate_limit"].help_text += f" Its code says {row.declared_rate_limit}."

    def as_typed(self, row: App) -> dict[str, Any]:
        return _as_typed(row)

    def stored(self, row: App) -> dict[str, Any]:
        return row.definition.parsed.as_dict() | {"name": row.name, "rate_limit": row.rate_limit}

    def body(self) -> dict[str, Any]:
        typed = self.cleaned_data
        errors, parameters = FieldErrors(), {}
        for row in () if typed["runs"] in PROJECT_LABELS else typed["parameter"]:
            if not row["name"].strip():
                errors.add("parameters", "A parameter has no name. Give it one, or remove its row.")
                continue
            with errors.at(f"parameters.{row['name']}"):
                if row["name"].strip() in parameters:
                    raise Invalid(FieldError("", "Two parameters have this name."))
                parameters[row["name"].strip()] = _as_parameter(row)
        if typed["pattern"] and typed["ready"] != "output":
            errors.add("pattern", "A pattern counts only if Ready is output. Choose that, or clear the pattern.")
        errors.raise_any()
        labels = {"labels": self.read("labels", splitting.read_pairs)} if typed["labels"] else {}
        return {
            **{name: typed[name] for name in ("name", "queue", "description")},
            "parameters": parameters,
            "ready": {"output": typed["pattern"]} if typed["ready"] == "output" else typed["ready"],
            "cwd": typed["cwd"] or None,
            "mounts": self.read("mounts", splitting.read_paths),
            **self._what_runs(),
            "rate_limit": typed["rate_limit"] or None,
            "concurrency": read_concurrency(typed),
            "env": self.read("env", splitting.read_variables),
            "pass_env": self.names("pass_env"),
            "requires": labels | {name: typed[name] for name in _AMOUNTS if typed[name]},
        }

    def _what_runs(self) -> dict[str, Any]:
        """Only the chosen kind. The other's fields are hidden, and keep what was typed in them."""
        typed = self.cleaned_data
        if typed["runs"] in PROJECT_LABELS:
            return {f"{typed['runs']}_task": typed["task"], "cwd": None, "mounts": []}
        if (typed["runs"] or ("command" if typed["command"] else "function")) == "function":
            return {"function": typed["function"], "python": typed["python"] or None}
        if _LIST.match(typed["command"]):
            return {"command": read_json("command", typed["command"])}
        if not (command := self.read("command", splitting.read_command)):
            raise Invalid(FieldError("command", "Give the program and then its arguments, such as echo hello."))
        return {"command": command}


def _as_typed(app: App) -> dict[str, Any]:
    spec = app.definition.parsed
    requires, pattern = spec.requires, spec.ready["output"] if isinstance(spec.ready, dict) else ""
    return {
        "description": spec.description,
        "queue": spec.queue,
        "cwd": spec.cwd,
        "mounts": splitting.write_paths(spec.mounts),
        "name": app.name,
        "rate_limit": app.rate_limit,
        **concurrency_as_typed(spec.concurrency),
        "runs": spec.runs or "command",
        "command": shlex.join(spec.command),
        "function": spec.function,
        "task": spec.task,
        "python": spec.python,
        "ready": "output" if pattern else spec.ready,
        "pattern": pattern,
        "env": splitting.write_pairs(spec.env, "\n"),
        "pass_env": " ".join(spec.pass_env),
        "labels": splitting.write_pairs(requires.get("labels", {})),
        "cpus": requires.get("cpus"),
        "memory": units.write_size(requires["memory"]) if "memory" in requires else "",
        "gpus": requires.get("gpus"),
        "parameter": [] if spec.task else [_as_row(*item) for item in spec.parameters.items()],
    }


def _as_row(name: str, parameter: Mapping[str, Any]) -> Row:
    choices = parameter.get("choices", [])
    is_plain = all(option == option.strip() != "" and not set(option) & set(",[\r\n") for option in choices)
    return {column: as_text(parameter.get(column, "")) for column in _COLUMNS} | {
        "name": name,
        "default": default_as_typed(parameter),
        "needed": "optional" if "default" in parameter else "required",
        "choices": ", ".join(choices) if is_plain else json.dumps(choices),
        "dash": "allowed" if parameter.get("allow_dash") else "refused",
    }


def _as_parameter(row: Row) -> dict[str, Any]:
    found: dict[str, Any] = {column: row[column] for column in ("type", "min", "max", "description") if row[column]}
    if choices := row["choices"].strip():
        listed = [option.strip() for option in choices.split(",") if option.strip()]
        found["choices"] = read_json("choices", choices) if choices.startswith("[") else listed
    if row["needed"] == "optional":
        found["default"] = _default(row)
    elif row["default"]:
        raise Invalid(FieldError("", "A required parameter has no default. Clear it, or choose optional."))
    return found | ({"allow_dash": True} if row["dash"] == "allowed" and row["type"] in MAY_BE_OPTION else {})


def _default(row: Row) -> Any:
    """In its type, so that a change of type counts as a change of the default."""
    if row["type"] == "object":
        return read_json("default", row["default"] or "null")
    if not row["default"].strip() and row["type"] in ("integer", "number", "boolean"):
        raise Invalid(FieldError("", f"An optional {row['type']} needs a default. Give one, or choose required."))
    with suppress(BadValue):  # the service refuses it
        if row["type"] != "choice":
            return read_value({"type": row["type"]}, row["default"] or ([] if row["type"] == "list" else ""))
    return row["default"]
