"""Typed vectors as bytes, so that every bit reaches every rank. Programs import this: standard library only."""

import struct
from collections.abc import Sequence

DTYPES = {"int32": "i", "int64": "q", "uint32": "I", "uint64": "Q", "float32": "f", "float64": "d"}


def pack(values: Sequence[float], dtype: str) -> bytes:
    """Raises ValueError, naming the first value that the type cannot hold."""
    if dtype not in DTYPES:
        raise ValueError(f"{dtype!r} is not a dtype. Choose from: {', '.join(DTYPES)}.")
    try:
        return struct.pack(f"<{len(values)}{DTYPES[dtype]}", *values)
    except (struct.error, OverflowError):
        position = next(position for position, value in enumerate(values) if not _fits(value, dtype))
        raise ValueError(f"Element {position} is {values[position]!r:.60}, which {dtype} cannot hold.") from None


def _fits(value: float, dtype: str) -> bool:
    try:
        return bool(struct.pack(f"<{DTYPES[dtype]}", value))
    except (struct.error, OverflowError):
        return False


def unpack(data: bytes, dtype: str) -> list[float]:
    return [value for (value,) in struct.iter_unpack(f"<{DTYPES[dtype]}", data)]


def width(dtype: str) -> int:
    return struct.calcsize(f"<{DTYPES[dtype]}")
