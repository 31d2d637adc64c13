"""One attempt of a task, in a worker's process."""

import traceback
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timezone
from typing import Any

from mulligan.django import api, results


def run(
    backend: Any,
    task: Any,
    job: Mapping[str, Any],
    attempts: Sequence[Mapping[str, Any]],
    encode: Callable[[Any], Any],
    is_final: Callable[[BaseException], bool],
) -> Any:
    """Returns the encoded return value, or raises what the task raised."""
    statuses, sender = api.base.TaskResultStatus, type(backend)
    attempts = [*attempts[:-1], {**attempts[-1], "started_at": _now()}]
    result = results.result_of(results.as_enqueued(task, backend, job), job, attempts)
    # Robustly, since a receiver's fault must not repeat a task that has done its work. Django logs it.
    api.signals.task_started.send_robust(sender, task_result=result)
    try:
        context = [api.base.TaskContext(task_result=result)] if task.takes_context else []
        value = api.normalize_json(result.task.call(*context, *result.args, **result.kwargs))
        encoded = encode(value)
    except BaseException as error:
        if is_final(error):
            path, text = f"{type(error).__module__}.{type(error).__qualname__}", traceback.format_exception(error)
            result.errors.append(api.base.TaskError(exception_class_path=path, traceback="".join(text)))
            results.change(result, status=statuses.FAILED, finished_at=results.moment(_now()))
            api.signals.task_finished.send_robust(sender, task_result=result)  # in here, so that loggers see the error
        raise
    results.change(result, status=statuses.SUCCESSFUL, finished_at=results.moment(_now()), _return_value=value)
    api.signals.task_finished.send_robust(sender, task_result=result)
    return encoded


def _now() -> str:
    return datetime.now(timezone.utc).isoformat()
