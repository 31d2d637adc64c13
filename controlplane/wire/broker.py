"""Celery, set up to carry orders and nothing else: no results, retries, timers or remote control."""

import os

from celery import Celery
from kombu.entity import Queue

from controlplane.wire.transport import connection_options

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
    options = connection_options(redis_url)
    app.conf.update(
        broker_url="redis",  # only a name for Celery's log: the transport has the address
        broker_transport=options["transport"],
        broker_use_ssl=options["ssl"],
        broker_transport_options=options["transport_options"],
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
