"""Whether a Redis can serve Mulligan. The commands are tried, on keys of their own, since INFO may be forbidden."""

import re
import secrets
import ssl
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import redis
from kombu.connection import Connection
from kombu.exceptions import KombuError
from redis.exceptions import NoPermissionError, OutOfMemoryError

from controlplane.findings import Finding
from controlplane.wire import broker
from controlplane.wire.channel import orders_queue
from controlplane.wire.connection import CLUSTER, OLDEST_REDIS, REPLICA, SOCKET_TIMEOUT, Unsupported, connect, too_old
from controlplane.wire.transport import connection_options
from controlplane.wire.url import read

ACL = "~mulligan* +@list +del +expire +ping +select"
_PROBE_LIFETIME = 60
_TRUST = "Name the host as its certificate does, and for a private authority add ssl_ca_certs=/path/ca.pem."


def check_redis(url: str) -> list[Finding]:
    """The problems found with this Redis, if any. Raises ConfigError for a URL that cannot be read."""
    parts, found = read(url), []
    if ignored := " and ".join(parts.ignored):
        always = "Redis's certificate and its name are always checked"
        found.append(Finding("warning", f"MULLIGAN_REDIS_URL has {ignored}, but {always}. Remove that from it."))
    if problem := _tls_file_error(parts.tls):
        return [*found, Finding("error", problem, is_fatal=True)]
    try:
        with connect(url) as client:
            client.ping()
            found += _read_info(client)
            if not any(finding.level == "error" for finding in found):
                found += _try_lists(client) or _try_orders(url, client)
    except Unsupported as error:
        found.append(Finding("error", str(error), is_fatal=True))
    except NoPermissionError as error:
        found.append(_forbidden([error]))
    except redis.RedisError as error:
        if "CERTIFICATE_VERIFY_FAILED" not in str(error):
            found.append(Finding("error", _unusable(error)))
        elif ignored:
            message = f"MULLIGAN_REDIS_URL: {ignored} cannot turn the check of Redis's certificate off. {error}"
            return [Finding("error", f"{message} {_TRUST}", is_fatal=True)]
        else:
            found.append(Finding("error", f"Redis's certificate is not trusted. {error} {_TRUST}"))
    return found


def _tls_file_error(tls: dict[str, Any]) -> str:
    """Why a TLS file is unusable, if one is. redis-py would only say that it cannot connect."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    steps: dict[str, Callable[[str], None]] = {
        "ssl_ca_certs": lambda path: context.load_verify_locations(cafile=path),
        "ssl_ca_data": lambda text: context.load_verify_locations(cadata=text),
        "ssl_certfile": lambda path: context.load_cert_chain(path, tls.get("ssl_keyfile"), tls["ssl_password"]),
    }
    for name in filter(tls.__contains__, steps):
        try:
            steps[name](tls[name])
        except OSError as error:
            advice = "Check it, ssl_keyfile and ssl_password." if name == "ssl_certfile" else "It must hold PEM."
            given = name if name == "ssl_ca_data" else f"{name}={tls[name]}"
            return f"MULLIGAN_REDIS_URL: Cannot use {given}: {error.strerror}. {advice}"
    return ""


def _read_info(client: redis.Redis) -> Iterator[Finding]:
    info: Any = {}
    with suppress(redis.ResponseError):  # forbidden, or renamed
        info = client.info()
    version = str(info.get("redis_version", ""))
    if (numbers := tuple(map(int, re.findall(r"\d+", version)))) and numbers < OLDEST_REDIS:
        yield Finding("error", too_old(version), is_fatal=True)
    if info.get("cluster_enabled"):
        yield Finding("error", CLUSTER, is_fatal=True)
    if (policy := info.get("maxmemory_policy", "noeviction")) != "noeviction":
        message = f"Redis has maxmemory-policy {policy}, so when it is full it drops orders and reports in silence."
        yield Finding("warning", f"{message} Set it to noeviction.")


def _try_lists(client: redis.Redis) -> list[Finding]:
    key = f"mulligan:probe:{secrets.token_hex(8)}"
    pipeline = client.pipeline(transaction=False)
    pipeline.rpush(key, 1, 2)
    pipeline.expire(key, _PROBE_LIFETIME)
    pipeline.ltrim(key, 0, -1)
    pipeline.llen(key)
    pipeline.blpop([key, f"{key}:other"], 0.01)
    pipeline.lpop(key, 2)
    pipeline.delete(key)
    errors = [reply for reply in pipeline.execute(raise_on_error=False) if isinstance(reply, redis.ResponseError)]
    if forbidden := [error for error in errors if isinstance(error, NoPermissionError)]:
        return [_forbidden(forbidden)]
    return [Finding("error", _unusable(error)) for error in errors[:1]]


def _try_orders(url: str, client: redis.Redis) -> list[Finding]:
    """Send an order and take it, through kombu, as the scheduler and a worker do."""
    queue = broker.queue(orders_queue("probe", secrets.token_hex(8)))
    try:
        with Connection("redis", **connection_options(url)) as connection:
            connection.ensure_connection(max_retries=0)
            connection.Producer().publish("", routing_key=queue.name)
            client.expire(queue.name, _PROBE_LIFETIME)
            with connection.Consumer(queue, on_message=lambda message: None, auto_declare=False):
                connection.drain_events(timeout=SOCKET_TIMEOUT)
    except NoPermissionError as error:
        return [_forbidden([error])]
    except (redis.RedisError, KombuError, OSError) as error:
        return [Finding("error", f"Redis answers, but does not carry orders: {str(error) or 'none arrived.'}")]
    return []


def _forbidden(errors: list[NoPermissionError]) -> Finding:
    causes = "; ".join(dict.fromkeys(map(str, errors)))
    return Finding("error", f"Redis forbids what Mulligan needs: {causes}. Add to its user's ACL: {ACL}")


def _unusable(error: redis.RedisError) -> str:
    if str(error) == REPLICA:
        return REPLICA
    if isinstance(error, OutOfMemoryError):
        return "Redis is full, and refuses writes. Raise its maxmemory."
    return f"Cannot use Redis: {str(error).rstrip('.')}. Check that it runs, and MULLIGAN_REDIS_URL."
