"""kombu's Redis transport, made to use Mulligan's connection classes."""

from contextlib import suppress
from typing import Any

from kombu.transport import redis as kombu_redis
from redis import ConnectionError, ResponseError

from controlplane.wire.connection import pool_options
from controlplane.wire.url import read

_ALWAYS_EMPTY = "mulligan:probe"


class PrimaryChannel(kombu_redis.Channel):
    """A kombu channel that connects only to a primary, never to a replica."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)  # type: ignore[no-untyped-call]
        # A replica answers kombu's PING. Only a write tells it from the primary, for which kombu should go on waiting.
        try:
            with suppress(ResponseError):
                self.client.delete(_ALWAYS_EMPTY)
        except ConnectionError:
            self.close()  # type: ignore[no-untyped-call]
            raise

    def _connparams(self, asynchronous: bool = False) -> dict[str, Any]:
        options = dict(self.connection.client.transport_options["pool"])
        self.connection_class = self.connection_class_ssl = options.pop("connection_class")
        # It adds the options for TLS, and wraps the class for its event loop.
        usual = super()._connparams(asynchronous)  # type: ignore[no-untyped-call]
        for_tcp = ("host", "port", "socket_keepalive", "socket_keepalive_options")
        return {name: value for name, value in usual.items() if name not in for_tcp} | options


class Transport(kombu_redis.Transport):
    Channel = PrimaryChannel


def connection_options(redis_url: str) -> dict[str, Any]:
    """For `kombu.Connection`."""
    url = read(redis_url)
    return {
        "transport": f"{__name__}:Transport",
        "ssl": url.tls,
        "transport_options": {
            "pool": pool_options(url),
            "ack_emulation": False,  # or each ack is a round trip, which fails loudly when Redis goes
        },
    }
