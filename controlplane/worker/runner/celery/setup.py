"""Builds Celery's worker with Celery's own command line, so that flags, settings and signals work as they do today."""

import sys
from collections.abc import Sequence
from typing import Any

import celery
import click
from celery import signals
from celery.apps.worker import Worker

from ..handler import Refused

_OLDEST = (5, 3)


class _Built(BaseException):
    """Leaves the command once it has made its worker."""


def build_worker(arguments: Sequence[str]) -> Any:
    if tuple(celery.VERSION[:2]) < _OLDEST:
        raise Refused(f"It has Celery {celery.__version__}, and Mulligan needs 5.3 or newer.")
    from celery.bin.celery import celery as command

    def leave(worker: Any) -> None:
        raise _Built(worker)

    sys.argv[:] = ["celery", *arguments]  # settings often tell by it that they are in a worker
    start, Worker.start = Worker.start, leave
    try:
        command.main([*arguments, "--without-gossip", "--without-mingle"], "celery", standalone_mode=False)
    except click.ClickException as error:
        raise Refused(click.unstyle(error.format_message()).strip()) from None
    except _Built as built:
        [worker] = built.args
    else:
        raise Refused("Celery made no worker of these flags.")
    finally:
        Worker.start = start
    if worker.pool_cls.is_green:
        raise Refused(
            "A gevent or eventlet pool cannot be honoured: each task runs in a process. Use -P prefork and a lower -c."
        )
    # Celery sends it just before it forks, and its receivers may add queues.
    signals.celeryd_after_setup.send(sender=worker.hostname, instance=worker, conf=worker.app.conf)
    signals.celeryd_after_setup.receivers.clear()
    return worker


def is_prefork(worker: Any) -> bool:
    return bool(worker.pool_cls.__module__ == "celery.concurrency.prefork")
