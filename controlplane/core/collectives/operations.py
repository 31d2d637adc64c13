"""What a collective operation gives, once every rank's input is there."""

import operator
from array import array
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from controlplane.core.parsing.units import format_size
from controlplane.core.scheduling.lanes import DRIVER
from mulligan import vectors

MAX_BYTES = 2**20
_MOST_GATHERED = 16 * 2**20
_MOST_SENT = 2**30  # as much as the largest vector to the largest group
JSON = "json"  # the dtype of a broadcast, and of inputs to a user's function

# min and max would keep or drop a NaN according to its rank.
OPS: dict[str, Callable[[float, float], float]] = {
    "sum": operator.add,
    "min": lambda a, b: a if a <= b or a != a else b,
    "max": lambda a, b: a if a >= b or a != a else b,
}


class Operation(Struct, frozen=True, omit_defaults=True):
    """All that the ranks must agree on."""

    kind: str
    op: str = ""
    dtype: str = ""
    length: int | None = None
    root: int | None = None

    @property
    def involves_driver(self) -> bool:
        return self.root == DRIVER

    def __str__(self) -> str:
        length = "" if self.length is None else f"[{self.length}]"
        root = "" if self.root is None else f"root {'driver' if self.involves_driver else self.root}"
        arguments = (self.op, "" if self.dtype == JSON else self.dtype + length, root)
        return f"{self.kind}({', '.join(filter(None, arguments))})"


class Failed(Exception):
    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


def check_agreement(called: Mapping[int, Operation]) -> None:
    """A driver adds nothing to a reduce, so it has no say in the length."""
    ranks: dict[Operation, list[int]] = {}
    for rank in sorted(called, key=lambda rank: (rank == DRIVER, rank)):
        operation = called[rank]
        if rank == DRIVER and replace(operation, length=called[0].length) == called[0]:
            operation = called[0]
        ranks.setdefault(operation, []).append(rank)
    if len(ranks) > 1:
        camps = [f"{format_ranks(listed)} called {operation}" for operation, listed in list(ranks.items())[:8]]
        raise Failed("mismatch", f"The group disagrees: {'; '.join(camps)}.")


def combine(operation: Operation, inputs: Mapping[int, bytes]) -> bytes:
    if operation.kind == "barrier":
        return b""
    if operation.kind == "broadcast":
        assert operation.root is not None
        return inputs[operation.root]
    in_rank_order = [inputs[rank] for rank in sorted(inputs) if rank != DRIVER]
    if operation.dtype == JSON:  # the user's function runs in the user's process
        if sum(map(len, in_rank_order)) > (most := min(_MOST_GATHERED, _MOST_SENT // len(in_rank_order))):
            raise Failed("refused", f"For a function, this group's values may add up to {format_size(most)} at most.")
        return b"[" + b",".join(in_rank_order) + b"]"

    total: Iterable[float] = vectors.unpack(in_rank_order[0], operation.dtype)
    for data in in_rank_order[1:]:
        step = map(OPS[operation.op], total, vectors.unpack(data, operation.dtype))
        total = array("f", step) if operation.dtype == "float32" else list(step)  # rounded at each step
    try:
        return vectors.pack(list(total), operation.dtype)
    except ValueError as error:
        raise Failed("overflow", f"The {operation.op} overflows. {error}") from None


def format_ranks(ranks: Collection[int]) -> str:
    """As in "ranks 0-2, 5 and the driver"."""
    members = sorted(rank for rank in ranks if rank != DRIVER)
    runs = [[rank for _, rank in run] for _, run in groupby(enumerate(members), lambda pair: pair[1] - pair[0])]
    listed = ", ".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)
    parts = [f"rank{'s' * (len(members) > 1)} {listed}"] if members else []
    return " and ".join(parts + ["the driver"] * (DRIVER in ranks))
