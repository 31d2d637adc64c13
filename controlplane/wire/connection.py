"""Redis connections that tolerate a slow link, and reconnect when the server is no longer the primary."""

import socket
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any

import redis
from redis import ConnectionPool, ReadOnlyError, Redis, ResponseError
from redis.backoff import NoBackoff
from redis.exceptions import ClusterCrossSlotError, ClusterDownError, MovedError
from redis.retry import Retry

from controlplane.wire.url import RedisUrl, read

SOCKET_TIMEOUT = 3
OLDEST_REDIS = (6, 2)  # for LPOP with a count

_PIECE = 16 * 1024
_SLOWEST_LINK = 125_000  # bytes a second, or 1 Mbit/s
_MOST_UNDER_WAY = 1_000_000  # bytes that routers and proxies may hold after they have left this machine

REPLICA = "This Redis is a replica. Unless a failover is under way, point MULLIGAN_REDIS_URL at the primary."
CLUSTER = "Redis runs in cluster mode, which Mulligan cannot use. Give it one with `cluster-enabled no`."


class Unsupported(redis.ConnectionError):
    """The server is too old or in cluster mode, so retrying is useless."""


def too_old(version: str = "") -> str:
    wanted = ".".join(map(str, OLDEST_REDIS))
    return f"Redis {version}{version and ' '}is too old. Mulligan needs Redis {wanted} or newer, or Valkey."


class _ProgressTimeoutMixin(redis.connection.AbstractConnection):
    """Times out only when no data moves. `sendall` would apply the timeout to a whole command."""

    _is_timeout_raised = False

    def _connect(self) -> socket.socket:
        made: socket.socket = super()._connect()  # type: ignore[no-untyped-call, safe-super]
        # Or the kernel takes megabytes at once, and sends them while the wait for the reply runs out.
        with suppress(AttributeError, OSError):  # it is for TCP, and not every system has it
            made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, 2 * _PIECE)
        return made

    def send_packed_command(self, command: Iterable[bytes], check_health: bool = True) -> None:
        if self._is_timeout_raised:
            self._raise_timeout(by=0)
        pieces = [memoryview(part)[at : at + _PIECE] for part in command for at in range(0, len(part), _PIECE)]
        super().send_packed_command(pieces, check_health)  # type: ignore[no-untyped-call]
        if (size := sum(map(len, pieces))) > _PIECE:
            # The progress of what is still under way cannot be seen from here.
            self._raise_timeout(by=min(size, _MOST_UNDER_WAY) / _SLOWEST_LINK)

    def _raise_timeout(self, by: float) -> None:
        self._is_timeout_raised = by > 0
        if (current := self._sock) and self.socket_timeout:
            with suppress(OSError):  # another thread has closed it, which the next step reports
                current.settimeout(self.socket_timeout + by)


class _FailoverMixin(redis.connection.AbstractConnection):
    """After a failover, the old primary keeps its clients and refuses their writes. Its address leads to the new one.

    redis-py and kombu keep a connection after an error reply, so such a reply is turned into a lost connection.
    """

    failovers = 0  # seen by any connection of this process
    _failovers_known = 0

    def connect(self) -> None:
        # A pool calls this before each use. Its idle connections would otherwise each fail once.
        known, self._failovers_known = self._failovers_known, _FailoverMixin.failovers
        if self._sock and known != self._failovers_known:
            self.disconnect()
        super().connect()  # type: ignore[no-untyped-call]

    def read_response(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().read_response(*args, **kwargs)
        except ResponseError as error:
            if (lost := _as_connection_error(error)) is None:
                raise
            _FailoverMixin.failovers += 1
            self.disconnect()  # type: ignore[no-untyped-call]
            raise lost from error


def _as_connection_error(error: ResponseError) -> redis.ConnectionError | None:
    text = str(error)
    if isinstance(error, ReadOnlyError) or text.startswith("UNBLOCKED force") or "Link with MASTER is down" in text:
        return redis.ConnectionError(REPLICA)
    if text.startswith("NOREPLICAS"):  # an old primary that has been cut off, and does not know of its successor
        return redis.ConnectionError("The server refuses writes, because too few replicas follow it.")
    if isinstance(error, ClusterCrossSlotError | ClusterDownError | MovedError) or "in cluster mode" in text:
        return Unsupported(CLUSTER)
    if text.startswith(("wrong number of arguments for 'lpop'", "timeout is not an integer")):
        return Unsupported(too_old())
    return None


@cache
def _extended(base: type) -> type:
    return type(base.__name__, (_FailoverMixin, _ProgressTimeoutMixin, base), {})


def pool_options(url: RedisUrl, timeout: float = SOCKET_TIMEOUT) -> dict[str, Any]:
    """The options for redis-py's connection pool, except those for TLS."""
    over_tcp = redis.SSLConnection if url.tls else redis.Connection
    return {
        "connection_class": _extended(redis.UnixDomainSocketConnection if "path" in url.options else over_tcp),
        "protocol": 2,
        "socket_timeout": timeout,
        "socket_connect_timeout": timeout,
        "max_connections": 2**31,  # each member of a group blocks on one
        **url.options,
    }


def connect(url: str, timeout: float = SOCKET_TIMEOUT) -> Redis:
    parts = read(url)
    return Redis.from_pool(ConnectionPool(**pool_options(parts, timeout), **parts.tls, retry=Retry(NoBackoff(), 0)))
