"""How a chunk says where its bytes belong among those of the other stream.

A mark is an offset in the chunk's own stream, with the size that the other stream had reached when that byte was
read. It holds until the next mark. The sum of the two is the byte's position in both streams together.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise

Mark = tuple[int, int]


def pack(marks: Sequence[Mark]) -> list[int]:
    """As differences, which are small. The first mark stands for the chunk's start, so its offset is left out."""
    steps = (after - before for earlier, later in pairwise(marks) for before, after in zip(earlier, later, strict=True))
    return [marks[0][1], *steps]


def unpack(start: int, order: Sequence[int]) -> list[Mark]:
    return list(zip(accumulate(order[1::2], initial=start), accumulate(order[::2]), strict=False))
