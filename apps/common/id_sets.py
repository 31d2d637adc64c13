"""Many ids as a short text, of which a part can be read without the rest. A million in a row take about 15 KB."""

import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import sub

import msgspec

_IN_A_PART = 5000


def pack(ids: Sequence[int]) -> str:
    """They must be in rising order. Each part is its last id, and the compressed steps from one id to the next."""
    parts = []
    for start in range(0, len(ids), _IN_A_PART):
        own = ids[start : start + _IN_A_PART]
        steps = zlib.compress(msgspec.json.encode(list(map(sub, own, [0, *own]))))
        parts.append(f"{own[-1]}.{urlsafe_b64encode(steps).decode()}")
    return ",".join(parts)


def unpack(packed: str, after: int = 0) -> Iterator[int]:
    for part in filter(None, packed.split(",")):
        last, _, steps = part.partition(".")
        if int(last) > after:
            ids = accumulate(msgspec.json.decode(zlib.decompress(urlsafe_b64decode(steps))))
            yield from (each for each in ids if each > after)
