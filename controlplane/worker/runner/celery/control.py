"""The remote control commands whose answers lie with Mulligan. The others are Celery's own."""

import logging
import threading
from contextlib import suppress
from functools import partial
from typing import Any

from celery import states
from celery.utils.functional import maybe_list
from celery.worker.control import Panel, nok, ok

from .. import worker_calls
from . import backends, envelopes

logger = logging.getLogger("celery.worker.control")

_INSTEAD = {
    "rate_limit": "Set the app's rate_limit.",
    "time_limit": "Set attempt.timeout in the app's policy.",
    "pool_restart": "Send the worker SIGHUP.",
    "revoke_by_stamped_headers": "Revoke the tasks by id.",
    **dict.fromkeys(("pool_grow", "pool_shrink", "autoscale"), "Start the worker with another -c."),
    **dict.fromkeys(("add_consumer", "cancel_consumer"), "Pause the queue, or start the worker with another -Q."),
}


def install(worker: Any) -> None:
    Panel.data.update({name: partial(_refuse, instead) for name, instead in _INSTEAD.items()})
    active = partial(_active, worker)
    Panel.data.update(revoke=_revoke, terminate=partial(_revoke, terminate=True), active=active, dump_active=active)
    Panel.data.update(active_queues=_active_queues, shutdown=_shut_down)


def _refuse(instead: str, state: Any, **arguments: Any) -> Any:
    return nok(f"Mulligan runs this worker. {instead}")


def _revoke(state: Any, task_id: Any, terminate: bool = False, **others: Any) -> Any:
    ids = list(map(str, maybe_list(task_id) or ()))
    threading.Thread(target=_forward, args=(state.app, ids, terminate), daemon=True).start()
    return ok(f"tasks {', '.join(ids)} flagged as revoked")


def _forward(app: Any, ids: list[str], terminate: bool) -> None:
    """As in Celery, a task that has no message yet, such as a later step of a chain, shows as revoked at once."""
    try:
        for task_id in worker_calls.call("revoke", ids=ids, terminate=terminate):
            if backends.stored_state(app.backend, task_id) == states.PENDING:
                app.backend.mark_as_revoked(task_id, "revoked")
    except Exception:
        logger.exception("Tasks could not be marked as revoked.")


def _active(worker: Any, state: Any, safe: bool = False, **others: Any) -> list[Any]:
    found = []
    for running in worker_calls.call("active"):
        with suppress(Exception):  # an unreadable one is about to fail
            message = envelopes.unpack(worker.app, running["envelope"])
            request = envelopes.request_for(worker, message, worker.app.tasks[running["target"]])
            request.time_start, request.worker_pid, request.acknowledged = running["began"], running["pid"], True
            found.append(request.info(safe=safe))
    return found


def _active_queues(state: Any, **others: Any) -> list[Any]:
    return [queue.as_dict(recurse=True) for queue in state.app.amqp.queues.consume_from.values()]


def _shut_down(state: Any, **others: Any) -> None:
    worker_calls.call("drain")
