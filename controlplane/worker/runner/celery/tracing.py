"""Runs a task under Celery's own tracer. It steps in only to learn whether a failure is final, and to catch retries."""

import atexit
import errno
import json
import logging
import multiprocessing
import os
import signal
import socket
import sys
from contextlib import suppress
from typing import Any

from billiard.einfo import ExceptionInfo
from billiard.process import current_process
from celery import signals, states
from celery._state import _set_task_join_will_block
from celery.app import trace
from celery.app.task import Context
from celery.exceptions import Retry, SoftTimeLimitExceeded
from kombu.message import Message

from .. import results, worker_calls
from ..errors import OwnCode, describe, name_of
from ..handler import Fields
from . import backends, envelopes
from .retries import RetryCatcher

logger = logging.getLogger("celery.app.trace")

_LONGEST_RESULT = 64 * 1024  # the result backend has all of it


class Tracer:
    def __init__(self, worker: Any, own: OwnCode) -> None:
        self._worker, self._app, self._own, self._retries = worker, worker.app, own, RetryCatcher(worker.app)
        self._ending: Fields | None = None  # the reply, once the present task has raised
        self._has_soft_limit = False
        tracer = self

        class Info(trace.TraceInfo):  # type: ignore[misc]
            def handle_error_state(self, task: Any, request: Any, **options: Any) -> Any:
                return tracer._on_error(self, task, request, options)

            def handle_reject(self, task: Any, request: Any, **options: Any) -> None:
                super().handle_reject(task, request, **options)
                tracer._on_reject(task, self.retval)

        self._info = Info

    def prepare_process(self) -> None:
        """What Celery does in each process of its pool."""
        app, hostname = self._app, self._worker.hostname
        self._index_claim = _take_pool_index()
        _set_task_join_will_block(True)
        app.loader.init_worker_process()
        self._retries.install()
        signal.signal(signal.SIGUSR1, self._on_soft_limit)
        for task in app.tasks.values():
            task.__trace__ = None
        if not self._worker.pool_cls.__module__.endswith(".solo"):  # that pool has sent it as it was made
            signals.worker_process_init.send(sender=hostname)
        atexit.register(signals.worker_process_shutdown.send, sender=hostname, pid=os.getpid(), exitcode=0)

    def build(self, task: Any) -> Any:
        return trace.build_tracer(
            task.name, task, self._app.loader, self._worker.hostname, app=self._app, Info=self._info
        )

    def run(self, name: str, arguments: Fields, envelope: str) -> Fields:
        task = self._app.tasks[name]
        message = envelopes.unpack(self._app, envelope) if envelope else _submitted(name, arguments)
        request = envelopes.request_for(self._worker, message, task)
        task.__trace__ = task.__trace__ or self.build(task)
        if os.environ["MULLIGAN_ATTEMPT"] != "1":
            backends.release_chord(task.backend, Context(request.request_dict))
        self._retries.begin(request)
        self._ending, self._has_soft_limit = None, True
        try:
            returned, info, _, shown = task.__trace__(request.id, request.args, request.kwargs, request.request_dict)
        finally:
            self._has_soft_limit = False
            self._retries.end()
        if self._ending:
            return self._ending
        is_kept = not (info or request.ignore_result)
        return {"result": _result(returned, shown) if is_kept else None, "task_end": {"is_settled": True}}

    def _on_soft_limit(self, *_: object) -> None:
        if self._has_soft_limit:
            raise SoftTimeLimitExceeded

    def _on_error(self, info: Any, task: Any, request: Any, options: Fields) -> Any:
        self._has_soft_limit = False
        if self._ending:  # a hook has raised while the first error was handled, and that one stands
            return None
        if info.state == states.RETRY:
            self._ending = self._retry(task, info.retval)
            return trace.TraceInfo.handle_error_state(info, task, request, **options)

        error = info.retval
        raised, dumped = describe(error, self._own, is_logged=True), backends.dump_error(task.backend, error)
        end: Fields = {"error": dumped}
        self._ending = {"exception": raised, "task_end": end}
        is_final = None
        with suppress(OSError):
            is_final = worker_calls.call("judge", exception=raised, error=dumped)
        if is_final:
            end["is_settled"] = self._announce(info, task, request, options)
            return None
        describe(error, self._own)
        info.state = states.RETRY  # or `after_return` would take it for the end
        if is_final is False:
            info.retval = Retry(exc=error)
            return trace.TraceInfo.handle_error_state(info, task, request, **options)
        return ExceptionInfo()

    def _announce(self, info: Any, task: Any, request: Any, options: Fields) -> bool:
        """Celery's own handling of a failure. Returns whether the backend, the errbacks and any chord have heard."""
        try:
            trace.TraceInfo.handle_error_state(info, task, request, **options)
        except Exception as error:
            logger.exception("The failure of task %s could not be handled.", request.id)
            is_stored = not request.ignore_result and not task.ignore_result
            return backends.was_told(task.backend, request.id, is_stored, error)
        return True

    def _retry(self, task: Any, retry: Any) -> Fields:
        following = self._retries.take(retry)
        if following is None:  # it has raised Retry by itself, and sees to its own next run
            return {"task_end": {"is_settled": True}}
        cause = retry.exc if isinstance(retry.exc, BaseException) else retry
        raised = describe(
            cause if cause.__traceback__ else cause.with_traceback(retry.__traceback__), self._own, cause is retry
        )
        raised["classes"] += [] if cause is retry else [name_of(Retry)]
        raised |= {"action": "celery_retry", "after": following["after"], "queue": following["queue"]}
        end = {"retry": following["envelope"], "error": backends.dump_error(task.backend, cause)}
        return {"exception": raised, "task_end": end | following["expiry"]}

    def _on_reject(self, task: Any, reject: Any) -> None:
        self._has_soft_limit = False
        raised = describe(reject, self._own, is_logged=True) | {"action": "celery_retry" if reject.requeue else "fail"}
        self._ending = {"exception": raised, "task_end": {"error": backends.dump_error(task.backend, reject)}}


def _take_pool_index() -> socket.socket | None:
    """Projects choose a GPU or a port by it. The lowest free number is claimed with a socket's name, until exit."""
    if sys.platform != "linux":
        return None
    claim, index = socket.socket(socket.AF_UNIX), 0
    while True:
        try:
            claim.bind(f"\0mulligan-pool-{os.getppid()}-{index}")
            break
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            index += 1
    current_process().index = index
    current_process().name = multiprocessing.current_process().name = f"ForkPoolWorker-{index + 1}"
    return claim


def _submitted(name: str, arguments: Fields) -> Any:
    """The message for a job that came over REST, and not from the broker."""
    job, index = os.environ["MULLIGAN_JOB_ID"], os.environ["MULLIGAN_TASK_INDEX"]
    headers = {"task": name, "id": (task_id := f"mulligan-{job}-{index}"), "root_id": task_id, "retries": 0}
    route = {"exchange": "", "routing_key": os.environ["MULLIGAN_QUEUE"]}
    body = json.dumps([arguments.get("args") or [], arguments.get("kwargs") or {}, {}])
    return Message(body, None, "application/json", "utf-8", route, {}, headers)


def _result(returned: object, shown: str) -> str | None:
    """Celery's serializers take more than JSON, so no result fails its task here."""
    with suppress(results.InvalidResult):
        if len((text := results.encode(returned)) or "") <= _LONGEST_RESULT and "\\u0000" not in (text or ""):
            return text
    return results.encode(shown.encode(errors="replace").decode().replace("\0", ""))
