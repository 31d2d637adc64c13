"""Handlers for the calls of a group's members and driver. Input is validated before it reaches other ranks."""

from collections.abc import Callable
from typing import Any

from controlplane.core.collectives import operations
from controlplane.core.collectives.operations import JSON, Failed, Operation
from controlplane.core.parsing import units, values
from controlplane.core.parsing.errors import BadValue, FieldErrors, quote
from controlplane.core.scheduling.lanes import DRIVER
from controlplane.wire.messages import Membership
from controlplane.worker.collectives.member import Member, PendingOperation
from controlplane.worker.task_api.calls import Call, encode
from mulligan import vectors

_KINDS = ("allreduce", "reduce", "broadcast", "barrier")


def _member(call: Call) -> Member:
    if call.context.member is None:
        raise BadValue('Collectives need a group. Submit the job with "group": {"size": N}.')
    return call.context.member


def _timeout(call: Call) -> float | None:
    errors = FieldErrors()
    with errors.at("timeout"):
        timeout = None if (given := call.arguments.get("timeout")) is None else units.duration(given)
    errors.raise_any()
    return timeout


def _root(given: object, kind: str, group: Membership) -> int:
    if given is None:
        return DRIVER if kind == "reduce" and group.has_driver else 0
    if given in ("driver", DRIVER, str(DRIVER)):
        if not group.has_driver:
            raise BadValue("The driver cannot be the root: this group has none.")
        return DRIVER
    try:
        return values.integer(given, 0, group.size - 1)
    except BadValue:
        raise BadValue(f'{quote(given)} is no root. Give a rank from 0 to {group.size - 1}, or "driver".') from None


def _read_operation(call: Call, group: Membership, data: bytes) -> Operation:
    given, kind = call.arguments, values.choice(call.arguments.get("kind"), _KINDS)
    root = _root(given.get("root"), kind, group) if kind in ("reduce", "broadcast") else None
    if group.rank == DRIVER and root != DRIVER:
        raise BadValue('The driver takes part only in a broadcast or a reduce with root "driver".')
    if kind == "barrier":
        return Operation(kind)
    if kind == "broadcast":
        return Operation(kind, dtype=JSON, root=root)
    if given.get("dtype") == JSON and str(given.get("op")).startswith("function "):
        return Operation(kind, values.text(given.get("op"))[:200], JSON, root=root)
    op, dtype = (
        values.choice(given.get("op"), list(operations.OPS)),
        values.choice(given.get("dtype"), list(vectors.DTYPES)),
    )
    if group.rank == DRIVER and data:
        raise BadValue("The driver adds nothing to a reduce. Give it no values.")
    if len(data) % vectors.width(dtype):
        raise BadValue(f"{len(data):,} bytes are not a whole number of {dtype} values.")
    return Operation(kind, op, dtype, None if group.rank == DRIVER else len(data) // vectors.width(dtype), root)


def _collective(call: Call) -> dict[str, Any]:
    member, timeout = _member(call), _timeout(call)
    data = call.data(operations.MAX_BYTES, "The input")
    operation = _read_operation(call, member.group, data)
    if operation.kind == "broadcast" and operation.root != member.group.rank:
        data = b""
    call.context.become_ready()
    if call.context.ready_after is None:
        raise Failed("broken", "This attempt was not ready in time, and is being stopped.")
    return _outcome(call, member, member.begin(operation, data), timeout)


def _resume(call: Call) -> dict[str, Any]:
    member, timeout = _member(call), _timeout(call)
    return _outcome(call, member, member.in_flight(), timeout)


def _outcome(call: Call, member: Member, pending: PendingOperation, timeout: float | None) -> dict[str, Any]:
    output, operation = member.wait(pending, timeout, call.caller_is_there), pending.input.operation
    is_empty = operation.kind == "barrier" or (operation.kind == "reduce" and operation.root != member.group.rank)
    return {"kind": operation.kind, "dtype": operation.dtype, "data": None if is_empty else encode(output.data)}


def _health(call: Call) -> dict[str, Any]:
    status = _member(call).status
    return {
        "gone": sorted(set(status.gone) - {DRIVER}),
        "driver_gone": DRIVER in status.gone,
        "broken": status.is_broken,
    }


GROUP_CALLS: dict[str, Callable[[Call], Any]] = {"collective": _collective, "resume": _resume, "health": _health}
