"""Celery, set up to carry orders and nothing else: no results, retries, timers or remote control."""

import os
import ssl
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

from celery import Celery
from kombu.entity import Queue

from controlplane.wire.connection import SOCKET_TIMEOUT, plain_url

DELIVER = "mulligan.deliver"


def queue(name: str) -> Queue:
    """A plain list. A flush would remove an exchange binding, and messages would then vanish in silence.

    Nothing is acknowledged to Redis either: the protocol has its own guarantees, and wants no redelivery.
    """
    return Queue(name, routing_key=name, no_declare=True, no_ack=True)


def configure(app: Celery, redis_url: str) -> None:
    # Celery lets these override its settings, and they may be meant for another application.
    for name in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND"):
        os.environ.pop(f"CELERY_{name}", None)
    app.conf.update(
        **_broker(redis_url),
        broker_transport_options={
            "socket_timeout": SOCKET_TIMEOUT,
            "socket_connect_timeout": SOCKET_TIMEOUT,
            "ack_emulation": False,  # or each ack is a round trip, which fails loudly when Redis goes
        },
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_channel_error_retry=True,
        accept_content=["json"],
        task_ignore_result=True,
        # A lost publish is repaired by the next heartbeat, and the scheduler must not block on one.
        task_publish_retry=False,
        worker_pool="threads",
        worker_prefetch_multiplier=0,
        worker_enable_prefetch_count_reduction=False,
        worker_enable_remote_control=False,
        worker_cancel_long_running_tasks_on_connection_loss=True,
        worker_redirect_stdouts=False,
    )


def _broker(redis_url: str) -> dict[str, Any]:
    """The same server in kombu's spelling."""
    url = urlsplit(plain_url(redis_url))
    query = dict(parse_qsl(url.query))
    login, at, address = url.netloc.rpartition("@")
    if "password" in query:
        login, at = f"{quote(query.get('username', ''), safe='')}:{quote(query['password'], safe='')}", "@"
    if url.scheme == "unix":
        database = f"?virtual_host={query['db']}" if "db" in query else ""
        return {"broker_url": f"redis+socket://{login}{at}{url.path}{database}"}
    path = f"/{query['db']}" if "db" in query else url.path
    settings: dict[str, Any] = {"broker_url": f"{url.scheme}://{login}{at}{address}{path}"}
    if url.scheme == "rediss":
        # Left alone, kombu would skip the certificate check.
        files = {name: query[name] for name in ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile") if name in query}
        settings["broker_use_ssl"] = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True, **files}
    return settings
