"""What a task asks of the worker that runs it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from msgspec import Struct

from controlplane.core.parsing import names, units, values
from controlplane.core.parsing.errors import BadValue, FieldErrors, quote


class Needs(Struct, frozen=True, omit_defaults=True):
    """The labels, secrets and resources that one attempt requires."""

    labels: tuple[tuple[str, str], ...] = ()
    secrets: tuple[str, ...] = ()
    cpus: float = 0
    memory: int = 0
    gpus: int = 0
    runs: str = ""  # the kind of app, unless it is a command, which every worker runs
    task: str = ""  # the name under which the worker's project must declare it
    first_queue: str = ""  # its job's, after a re-put to another; it may still call for a sandbox


def needs_of(requires: Mapping[str, Any], pass_env: Iterable[str], runs: str = "", task: str = "") -> Needs:
    return Needs(
        labels=tuple(sorted(requires.get("labels", {}).items())),
        secrets=tuple(sorted(pass_env)),
        cpus=float(requires.get("cpus", 0)),
        memory=requires.get("memory", 0),
        gpus=requires.get("gpus", 0),
        runs=runs,
        task=task,
    )


def merge_requires(app: Mapping[str, Any], job: Mapping[str, Any]) -> dict[str, Any]:
    """The job's amounts replace the app's; their labels add up."""
    merged = {**app, **job}
    if "labels" in merged:
        merged["labels"] = {**app.get("labels", {}), **job.get("labels", {})}
    return merged


def read_requires(given: object) -> dict[str, Any]:
    readers: dict[str, Callable[[object], Any]] = {
        "labels": read_labels,
        "cpus": _cpus,
        "memory": units.size,
        "gpus": lambda value: values.integer(value, 0, 1024),
    }
    stated = values.mapping(given)
    errors = FieldErrors()
    errors.only(stated, readers)
    found = {}
    for name, read in readers.items():
        if stated.get(name) is not None:
            with errors.at(name):
                found[name] = read(stated[name])
    errors.raise_any()
    return found


def _cpus(value: object) -> float:
    if isinstance(value, str) and value.endswith("m") and values.is_numeral(value[:-1]):  # as Kubernetes has it
        raise BadValue(f"{quote(value)} is not a number of cpus. Give {float(value[:-1]) / 1000:g}.")
    return values.number(value, 0, 100_000)


def read_labels(given: object) -> dict[str, str]:
    errors = FieldErrors()
    found = {}
    for name, value in values.mapping(given).items():
        with errors.at(name):
            found[names.label(name)] = str(value).lower() if isinstance(value, bool) else values.text(value)
    errors.raise_any()
    return found
