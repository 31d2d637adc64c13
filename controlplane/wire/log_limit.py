"""Which part of a stream `attempt.log_limit` keeps. The worker and the server must agree on it."""


def split_limit(limit: int) -> tuple[int, int]:
    """How many bytes are kept from the start of a stream, and how many from its end."""
    return limit // 2, limit - limit // 2


def gap(limit: int | None, size: int) -> range:
    """The offsets between the head and the tail, for a stream that has reached this size."""
    if limit is None:
        return range(0)
    head, tail = split_limit(limit)
    return range(head, size - tail)


def gap_note(size: int) -> bytes:
    """What stands in a stream's bytes for those that are missing."""
    return f"\n[... {size:,} bytes not kept ...]\n".encode()
