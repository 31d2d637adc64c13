"""The flags of `submit` and `run`, and the fields of a submission that they set.

A flag that is not given adds no field, so that a repeat with an idempotency key has the same body in every release.
"""

from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

from controlplane.cli.arguments import read_params
from controlplane.cli.columns import Columns
from controlplane.cli.items import Item, read_pairs
from controlplane.cli.slips import note_labels
from controlplane.core.parsing.errors import FieldError, Invalid, quote

Queue = Annotated[str | None, Option(help="By default the app's.")]
Policy = Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="For this job only; may be repeated.")]
Tags = Annotated[list[str] | None, Option(help="May be repeated.")]
Cpus = Annotated[str | None, Option(metavar="NUMBER", help="For each task, such as 4 or 0.5.")]
Memory = Annotated[str | None, Option(metavar="SIZE", help="For each task, such as 8GiB.")]
Gpus = Annotated[int | None, Option(help="For each task.")]
Labels = Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="That its worker must have; may be repeated.")]
DependsOn = Annotated[
    list[str] | None,
    Option(metavar="JOB[:ON]", help="Wait for its success, or its failure or any end, as in 17:any; may be repeated."),
]
NotBefore = Annotated[str | None, Option(metavar="TIME", help="Such as 2030-01-31T08:00Z; UTC unless it says.")]
ConcurrencyKey = Annotated[str | None, Option(metavar="KEY", help="Wait while other jobs hold this key.")]
ConcurrencyLimit = Annotated[int | None, Option(metavar="N", help="How many jobs may hold the key; by default 1.")]
IdempotencyKey = Annotated[str | None, Option(metavar="KEY", help="A repeat with it gives the same job.")]


def conditions(
    cpus: str | None,
    memory: str | None,
    gpus: int | None,
    labels: list[str] | None,
    depends_on: list[str] | None,
    not_before: str | None,
) -> dict[str, Any]:
    """What must hold before it starts."""
    note_labels(wanted := read_pairs(labels or (), "--label", "gpu=a100", keeps_spaces=True))
    parents = [parent for listed in depends_on or () for parent in listed.replace(",", " ").split() or [""]]
    return _given(
        requires=_given(cpus=cpus, memory=memory, gpus=gpus, labels=wanted or None) or None,
        depends_on=list(map(_dependency, parents)) or None,
        not_before=not_before,
    )


def concurrency(key: str | None, limit: int | None) -> dict[str, Any]:
    if key is None and limit is not None:
        raise Invalid(FieldError("--concurrency-limit", "It needs --concurrency-key."))
    return {} if key is None else {"concurrency": _given(key=key, limit=limit)}


def _dependency(text: str) -> dict[str, Any]:
    job, colon, on = text.partition(":")
    if not job.isdecimal():
        raise Invalid(FieldError("--depends-on", f"{quote(text)} is not a job's id. Give 17, 17:failure or 17:any."))
    return _given(job=job, on=on if colon else None)


def shape(
    items: list[Item],
    size: int | None,
    max_running: int | None,
    tolerated_failures: str | None,
    is_open: bool,
    is_group: bool,
    replicas: int | None,
) -> dict[str, Any]:
    tasks = _given(items=items or None, size=size)
    array = _given(max_running=max_running, tolerated_failures=tolerated_failures, open=is_open or None)
    if is_group and array:
        raise Invalid(FieldError(f"--{next(iter(array)).replace('_', '-')}", "It is for arrays, and not for --group."))
    service = None if replicas is None else {"replicas": replicas}
    return {"array": None if is_group else tasks | array or None} | _given(
        group=tasks if is_group else None, service=service
    )


def driver(
    app: str | None, params: list[str] | None, requires: list[str] | None, describe: Callable[[str], Columns | None]
) -> dict[str, Any]:
    if app is None:
        if params or requires:
            raise Invalid(FieldError("--driver-param" if params else "--driver-requires", "It needs --driver."))
        return {}
    needs: dict[str, Any] = read_pairs(requires or (), "--driver-requires", "memory=1GiB")
    if labels := {name.removeprefix("labels."): needs.pop(name) for name in list(needs) if name.startswith("labels.")}:
        needs["labels"] = labels
    return {
        "driver": {
            "app": app,
            "params": read_params(params or (), "--driver-param", lambda: describe(app)),
            "requires": needs,
        }
    }


def _given(**fields: object) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
