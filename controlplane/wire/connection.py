"""Connecting to Redis."""

from redis import Redis
from redis.backoff import NoBackoff
from redis.retry import Retry

SOCKET_TIMEOUT = 3


def plain_url(url: str) -> str:
    """A Redis URL in redis-py's spelling."""
    if url.startswith("redis+socket://"):
        return url.replace("redis+socket://", "unix://", 1).replace("virtual_host=", "db=")
    return url


def connect(url: str, timeout: float = SOCKET_TIMEOUT) -> Redis:
    return Redis.from_url(
        plain_url(url),
        protocol=2,
        socket_timeout=timeout,
        socket_connect_timeout=timeout,
        retry=Retry(NoBackoff(), 0),
        max_connections=2**31,  # each member of a group blocks on one
    )
