import json
import shlex
from collections.abc import Mapping
from typing import Any

from django import forms

from apps.catalog.models import App
from apps.dashboard.forms.base import Row, ServiceForm, choice, rows_of, text
from apps.dashboard.forms.parameters import default_as_typed, parameter_field, read_json, read_typed_params
from controlplane.core.commands.parameters import MAY_BE_OPTION, as_text
from controlplane.core.parsing import units, values
from controlplane.core.parsing.errors import FieldError, FieldErrors, Invalid
from controlplane.core.scheduling.fleet import PROJECT_LABELS

PARAMETER_COLUMNS = ("name", "type", "needed", "default", "choices", "min", "max", "dash", "description")
_AMOUNTS = ("cpus", "memory", "gpus")
_CONCURRENCY_FIELDS = {"concurrency.key": "concurrency_key", "concurrency.limit": "concurrency_limit"}
_KINDS = {"command": "a command", "function": "a Python function", "celery": "a Celery task", "django": "a Django task"}


def _concurrency(typed: Mapping[str, Any]) -> dict[str, Any] | None:
    if typed["concurrency_limit"] and not typed["concurrency_key"]:
        raise Invalid(FieldError("concurrency.key", "A limit needs a key. Give one, or leave the limit empty."))
    return (
        {"key": typed["concurrency_key"], "limit": typed["concurrency_limit"] or 1}
        if typed["concurrency_key"]
        else None
    )


def concurrency_as_typed(concurrency: Mapping[str, Any] | None) -> dict[str, Any]:
    return {f"concurrency_{name}": value for name, value in (concurrency or {}).items()}


class AppForm(ServiceForm):
    name = text("Name", required=True)
    description = text("Description")
    runs = forms.ChoiceField(label="It runs", choices=list(_KINDS.items()), required=False)
    command = text("Command", "Quoted as for a shell, but no shell runs it.", "convert {{source}} out.png", 2)
    function = text("Function", "It gets a job's parameters as keyword arguments.", "imaging.jobs:resize")
    task = text("Task", "Its name, as a worker's project declares it.", "shop.tasks.send_receipt", strip=False)
    python = text("Python", "A path, or a name on the PATH. By default the worker's.", ".venv/bin/python")
    cwd = text("Folder", "By default the worker's.")
    mounts = text("Mounts", "What a sandbox shows besides the folder. Add :rw to write.", "/data/models /data/out:rw")
    queue = choice("Queue", (), "For jobs that name none.")
    rate_limit = text("Rate limit", "Starts, evenly spaced over all workers, such as 10/m.", "no limit")
    concurrency_key = text(
        "Concurrency key", "Jobs with the same key take turns. It may hold parameters.", "customer-{{customer}}"
    )
    concurrency_limit = text("Jobs for each key", "How many may hold one key at once.", "1")
    ready = choice(
        "Ready", ("spawn", "notify", "output"), "Once started; when it says so; or when it writes the pattern."
    )
    pattern = text("Ready pattern", placeholder="^Listening on", strip=False)
    env = text("Environment", placeholder="MODE=fast GREETING='good day'", lines=2)
    pass_env = text("Secrets", "Names that a worker must offer with --pass-env.")
    labels = text("Labels", "That a worker must have.", "gpu=a100")
    cpus = text("Cpus")
    memory = text("Memory", "It is killed past this.", "2GiB")
    gpus = text("GPUs")
    archived = forms.BooleanField(label="Archived", help_text="It takes no new jobs.", required=False)

    headings = {"pass_env": "What a worker must have"}
    shown_at = {"celery_task": "task", "django_task": "task", "ready.": "pattern", "requires.labels": "labels"} | {
        f"requires.{name}": name for name in _AMOUNTS
    }
    shown_at |= _CONCURRENCY_FIELDS

    def __init__(self, data: Any, app: App | None, queues: list[str]) -> None:
        super().__init__(data, initial=_as_typed(app) if app else {"queue": "default"})
        own = [app.definition.parsed.queue] if app else []  # a member may not see that of a shared app
        self.fields["queue"].choices = [(name, name) for name in dict.fromkeys(queues + own)]  # type: ignore[attr-defined]
        self._described = app.definition.parsed.description if app else ""
        self.fields["name"].disabled = app is not None
        if app is None:
            del self.fields["archived"]
        elif app.declared_rate_limit:
            self.fields["rate_limit"].help_text += f" Its code says {app.declared_rate_limit}."
        stored = app.definition.parsed.parameters if app and not app.definition.parsed.task else {}
        typed = rows_of(data, "parameter", PARAMETER_COLUMNS) if data else [_as_row(*item) for item in stored.items()]
        self.parameters = [row for row in typed if row["name"].strip()]

    def body(self) -> dict[str, Any]:
        typed = self.cleaned_data
        errors, parameters = FieldErrors(), {}
        for row in () if typed["runs"] in PROJECT_LABELS else self.parameters:
            with errors.at(f"parameters.{row['name']}"):
                if row["name"].strip() in parameters:
                    raise Invalid(FieldError("", "Two parameters have this name."))
                parameters[row["name"].strip()] = _as_parameter(row)
        errors.raise_any()
        labels = {"labels": self.pairs("labels")} if typed["labels"] else {}
        return {name: typed[name] for name in ("name", "queue", "archived") if name in typed} | {
            "description": self._description(),
            "parameters": parameters,
            "ready": {"output": typed["pattern"]} if typed["ready"] == "output" else typed["ready"],
            "cwd": typed["cwd"] or None,
            "mounts": self.words("mounts"),
            **self._what_runs(),
            "rate_limit": typed["rate_limit"] or None,
            "concurrency": _concurrency(typed),
            "env": self.pairs("env"),
            "pass_env": typed["pass_env"].replace(",", " ").split(),
            "requires": labels | {name: typed[name] for name in _AMOUNTS if typed[name]},
        }

    def _description(self) -> str:
        """The field has one line, and one that came from a docstring may have more."""
        typed: str = self.cleaned_data["description"]
        return self._described if typed.split() == self._described.split() else typed

    def _what_runs(self) -> dict[str, Any]:
        """Only the chosen kind. The other's fields are hidden, and keep what was typed in them."""
        typed = self.cleaned_data
        if typed["runs"] in PROJECT_LABELS:
            return {f"{typed['runs']}_task": typed["task"], "cwd": None, "mounts": []}
        if (typed["runs"] or ("command" if typed["command"] else "function")) == "function":
            return {"function": typed["function"], "python": typed["python"] or None}
        if not (command := self.words("command")):
            raise Invalid(FieldError("command", "Give the program and then its arguments, such as echo hello."))
        return {"command": command}


def _as_typed(app: App) -> dict[str, Any]:
    spec = app.definition.parsed
    requires, pattern = spec.requires, spec.ready["output"] if isinstance(spec.ready, dict) else ""
    return {
        "description": spec.description.replace("\r", " ").replace("\n", " "),
        "queue": spec.queue,
        "cwd": spec.cwd,
        "mounts": shlex.join(spec.mounts),
        "name": app.name,
        "archived": app.archived,
        "rate_limit": app.rate_limit,
        **concurrency_as_typed(spec.concurrency),
        "runs": spec.runs or "command",
        "command": shlex.join(spec.command),
        "function": spec.function,
        "task": spec.task,
        "python": spec.python,
        "ready": "output" if pattern else spec.ready,
        "pattern": pattern,
        "env": _as_pairs(spec.env),
        "pass_env": " ".join(spec.pass_env),
        "labels": _as_pairs(requires.get("labels", {})),
        "cpus": requires.get("cpus"),
        "memory": units.write_size(requires["memory"]) if "memory" in requires else "",
        "gpus": requires.get("gpus"),
    }


def _as_pairs(pairs: Mapping[str, str]) -> str:
    return " ".join(f"{name}={shlex.quote(value)}" for name, value in pairs.items())


def _as_row(name: str, parameter: Mapping[str, Any]) -> Row:
    choices = parameter.get("choices", [])
    is_plain = all(option == option.strip() != "" and not set(option) & set(",[") for option in choices)
    return {column: as_text(parameter.get(column, "")) for column in PARAMETER_COLUMNS} | {
        "name": name,
        "default": default_as_typed(parameter),
        "needed": "optional" if "default" in parameter else "required",
        "choices": ", ".join(choices) if is_plain else json.dumps(choices),
        "dash": "allowed" if parameter.get("allow_dash") else "refused",
    }


def _as_parameter(row: Row) -> dict[str, Any]:
    found: dict[str, Any] = {column: row[column] for column in ("type", "min", "max", "description") if row[column]}
    if row["default"] or row["needed"] == "optional":
        if row["type"] == "object":
            found["default"] = read_json("default", row["default"] or "null")
        else:
            found["default"] = row["default"] or ([] if row["type"] == "list" else "")
    if choices := row["choices"].strip():
        listed = [option.strip() for option in choices.split(",") if option.strip()]
        found["choices"] = values.load_json(choices.encode()) if choices.startswith("[") else listed
    return found | ({"allow_dash": True} if row["dash"] == "allowed" and row["type"] in MAY_BE_OPTION else {})


class SubmitForm(ServiceForm):
    name = text("Name")
    queue = choice("Queue", ())
    kind = choice("Kind", ("single", "array", "group", "service"))
    size = text("Tasks", "For an array, a group or a service.")
    priority = text("Priority", "Higher goes first within a queue.", "0")
    tags = text("Tags", "With commas between.")
    policy = text("Policy", "For this job only.", "retry.local=2 attempt.timeout=10m")
    concurrency_key = text("Concurrency key", "It waits while other jobs hold this key.")
    concurrency_limit = text("Jobs for that key", "How many may hold it at once.", "1")
    key = forms.CharField(widget=forms.HiddenInput, max_length=64)  # so that a second click makes no second job

    shown_at = dict.fromkeys(("array", "group", "service"), "size") | _CONCURRENCY_FIELDS

    def __init__(self, data: Any, app: App, queues: list[str], key: str) -> None:
        spec = app.definition.parsed
        super().__init__(data, initial={"queue": spec.queue, "key": key})
        self.app = app
        if spec.concurrency:
            self.fields["concurrency_key"].help_text += f" By default the app's, {spec.concurrency['key']}."
        parameters = {f"params.{name}": parameter_field(name, parameter) for name, parameter in spec.parameters.items()}
        self.fields["queue"].choices = [(name, name) for name in queues]  # type: ignore[attr-defined]
        if spec.task:
            parameters = {
                "params.args": text("Arguments", "A JSON list.", '[42, "pdf"]', 2),
                "params.kwargs": text("Keyword arguments", "A JSON object.", '{"notify": true}', 3),
            }
        elif spec.takes_any_params:
            about = f"A JSON object. {spec.function} gets them as keyword arguments."
            parameters = {"params": text("Arguments", about, '{"source": "a.png", "width": 800}', 5)}
        self.fields = parameters | self.fields
        self.headings = {next(iter(parameters)): "Parameters", "name": "Options"} if parameters else {}

    def body(self) -> dict[str, Any]:
        typed = self.cleaned_data
        job = {"app": self.app.name, "params": self._params(), "name": typed["name"], "policy": self.pairs("policy")}
        job |= {name: typed[name] for name in ("queue", "priority") if typed[name]}
        job["tags"] = [tag for tag in typed["tags"].split(",") if tag.strip()]
        if concurrency := _concurrency(typed):
            job["concurrency"] = concurrency
        if typed["kind"] not in ("", "single"):
            job[typed["kind"]] = {"replicas" if typed["kind"] == "service" else "size": typed["size"]}
        elif typed["size"] not in ("", "1"):
            raise Invalid(FieldError("size", "A single job has one task. Choose another kind, or leave this empty."))
        return job

    def _params(self) -> Any:
        spec = self.app.definition.parsed
        if spec.takes_any_params:
            return read_json("params", self.cleaned_data["params"] or "{}")
        return read_typed_params(self, spec.parameters)
