"""Tells Celery of an end that no task's process has announced: the result backend, errbacks, hooks and any chord."""

import logging
import sys
from typing import Any

from billiard.einfo import ExceptionInfo
from celery import signals, states
from celery._state import _task_stack
from celery.app.task import Context
from celery.backends.redis import RedisBackend
from celery.exceptions import TaskError, TaskRevokedError, TimeLimitExceeded, WorkerLostError

from ..handler import Fields
from . import backends, envelopes
from .tracing import Tracer

logger = logging.getLogger("celery.app.trace")

_DEATHS = ("lost", "signal", "exit", "memory")


def settle(worker: Any, tracer: Tracer, settlement: Fields) -> None:
    """It raises only if it should be tried again."""
    try:
        _settle(worker, tracer, settlement)
    finally:
        # Celery does this around each task. A connection that an outage has broken would fail every later try.
        if django_db := sys.modules.get("django.db"):
            django_db.connections.close_all()


def _settle(worker: Any, tracer: Tracer, settlement: Fields) -> None:
    app, message = worker.app, envelopes.unpack(worker.app, settlement["envelope"])
    task, request = _read(worker, message)
    if not request.id:
        return
    backend = task.backend if task else app.backend
    backends.release_chord(backend, request)
    if backends.stored_state(backend, request.id) == states.SUCCESS:
        # Its worker died just then. Redis counts a chord's part once, however often it hears of it.
        if request.chord and isinstance(backend, RedisBackend):
            backend.on_chord_part_return(request, states.SUCCESS, backend.get_result(request.id))
    elif settlement["state"] == "succeeded" and task:
        _succeed(tracer, task, request)
    else:
        _fail(backend, task, request, settlement)


def _read(worker: Any, message: Any) -> tuple[Any, Any]:
    """As much as can be read of it: its task may be unknown here, and its body may be why it failed."""
    fields: Fields = {"delivery_info": message.delivery_info, "args": (), "kwargs": {}} | message.properties
    try:
        fields |= envelopes.fields_of(message)
        task = worker.app.tasks.get(fields["task"])
        request = envelopes.request_for(worker, message, task or worker.app.tasks["celery.accumulate"])
    except Exception:
        return None, Context(fields)
    return task, Context(request.request_dict, called_directly=False)


def _succeed(tracer: Tracer, task: Any, request: Any) -> None:
    """A rule has made its failure a success. The tracer takes it from there, as if the task had returned None."""
    run, task.run = task.run, lambda *arguments, **options: None
    try:
        tracer.build(task)(request.id, request.args, request.kwargs, vars(request))
    finally:
        task.run = run


def _fail(backend: Any, task: Any, request: Any, settlement: Fields) -> None:
    is_cancelled, code = settlement["state"] == "cancelled", settlement["code"]
    try:
        raise _error(backend, settlement)
    except BaseException as caught:
        error, info = caught, ExceptionInfo()
    if not is_cancelled and (raised := settlement.get("exception")) and raised.get("traceback"):
        info.traceback = raised["traceback"]
    is_ignored = request.ignore_result or (task and task.ignore_result and "ignore_result" not in vars(request))
    is_stored = not is_ignored or bool(task and task.store_errors_even_if_ignored)
    has_hooks = code != "revoked"  # as in Celery: whoever revokes a task knows of it
    state = states.REVOKED if is_cancelled else states.FAILURE
    if task:
        task.request_stack.push(request)
        _task_stack.push(task)  # for `current_task`
    try:
        backend.mark_as_failure(request.id, error, info.traceback, request, is_stored, has_hooks, state)
        if task and has_hooks:
            task.on_failure(error, request.id, request.args, request.kwargs, info)
    except Exception as problem:
        if not backends.was_told(backend, request.id, is_stored, problem):
            raise
        logger.exception("A hook of task %s has raised.", request.id)
    finally:
        if task:
            task.request_stack.pop()
            _task_stack.pop()
    if task:
        _send_signal(task, request, error, info, settlement)


def _error(backend: Any, settlement: Fields) -> BaseException:
    code, outcome, message = settlement["code"], settlement.get("outcome"), settlement["message"]
    if settlement["state"] == "cancelled":
        return TaskRevokedError(code if code in ("revoked", "expired") else message)  # type: ignore[no-any-return]
    if outcome == "exception" and (error := backends.load_error(backend, settlement.get("error", ""))):
        return error
    kind = (
        TimeLimitExceeded
        if outcome == "timeout" or code == "deadline"
        else WorkerLostError
        if outcome in _DEATHS
        else TaskError
    )
    return kind(message)  # type: ignore[no-any-return]


def _send_signal(task: Any, request: Any, error: BaseException, info: Any, settlement: Fields) -> None:
    if settlement["state"] == "cancelled":
        was_running, is_expired = settlement.get("outcome") == "cancelled", settlement["code"] == "expired"
        signals.task_revoked.send(task, request=request, terminated=was_running, signum=None, expired=is_expired)
        return
    call = {"args": request.args, "kwargs": request.kwargs}
    signals.task_failure.send(task, task_id=request.id, exception=error, traceback=info.tb, einfo=info, **call)
    try:
        task.after_return(states.FAILURE, error, request.id, request.args, request.kwargs, None)
    except Exception:
        logger.exception("after_return of task %s has raised.", request.id)
