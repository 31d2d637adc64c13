"""Makes a TaskResult of a job and its attempts, as the REST API gives them."""

import dataclasses
import re
import secrets
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from mulligan.django import api
from mulligan.types import FINISHED

QUEUE_TAG = "queue:"  # Django's name for the queue, where Mulligan has to spell it otherwise
_KEY_TAG = "result:"
_ID = re.compile(r"([0-9]{1,18})(-[0-9a-f]{24})?")
_NO_ERROR = (None, "succeeded", "cancelled")


class AttemptFailed(Exception):
    """In `errors`: an attempt ended with no exception, as by a crash, a timeout or a lost worker."""

    __module__ = "mulligan.django"


class JobStopped(Exception):
    """Last in `errors`: no attempt's failure ended the job, but a cancel or a deadline, for example."""

    __module__ = "mulligan.django"


def new_key() -> str:
    """A tag for a job. Sites put result ids in URLs, so an id has a part that cannot be guessed."""
    return _KEY_TAG + secrets.token_hex(12)


def id_of(job: Mapping[str, Any]) -> str:
    ids = (f"{job['id']}-{tag.removeprefix(_KEY_TAG)}" for tag in job["tags"] if tag.startswith(_KEY_TAG))
    return next(filter(_ID.fullmatch, ids), str(job["id"]))


def job_of(result_id: str) -> int | None:
    return int(found[1]) if (found := _ID.fullmatch(result_id)) else None


def moment(text: str | None) -> datetime | None:
    """In the form that `timezone.now()` has on this site."""
    if text is None:
        return None
    aware = datetime.fromisoformat(text.replace("Z", "+00:00"))
    return aware if api.settings.USE_TZ else aware.astimezone().replace(tzinfo=None)


def as_enqueued(task: Any, backend: Any, job: Mapping[str, Any]) -> Any:
    """The declared task with the job's options, as far as Django allows them: an operator may have set any."""
    spelled = [tag.removeprefix(QUEUE_TAG) for tag in job["tags"] if tag.startswith(QUEUE_TAG)]
    queues = (*spelled, job["queue"], task.queue_name)
    allowed = (name for name in queues if not backend.queues or name in backend.queues)
    return dataclasses.replace(
        task,
        backend=backend.alias,
        priority=max(api.base.TASK_MIN_PRIORITY, min(job["priority"], api.base.TASK_MAX_PRIORITY)),
        queue_name=next(allowed, None) or min(backend.queues),
        run_after=moment(job["not_before"]),
    )


def result_of(task: Any, job: Mapping[str, Any], attempts: Sequence[Mapping[str, Any]] = ()) -> Any:
    statuses = api.base.TaskResultStatus
    made = [attempt for attempt in attempts if attempt["started_at"] or attempt["outcome"]]
    starts = [moment(attempt["started_at"]) for attempt in made if attempt["started_at"]]
    errors = [_error_of(attempt) for attempt in made if attempt["outcome"] not in _NO_ERROR]
    if job["state"] not in FINISHED:
        status = statuses.RUNNING if made and not made[-1]["outcome"] else statuses.READY
    elif job["state"] == "succeeded":
        status = statuses.SUCCESSFUL
    else:
        status = statuses.FAILED
        if job["state"] == "cancelled" or not made or made[-1]["outcome"] in _NO_ERROR:
            errors.append(_error(JobStopped, job["reason"]["message"]))
    result = api.base.TaskResult(
        task=task,
        id=id_of(job),
        status=status,
        enqueued_at=moment(job["created_at"]),
        started_at=starts[0] if starts else None,
        last_attempted_at=starts[-1] if starts else None,
        finished_at=moment(job["ended_at"]) if job["state"] in FINISHED else None,
        args=job["params"].get("args", []),
        kwargs=job["params"].get("kwargs", {}),
        backend=task.backend,
        errors=errors,
        worker_ids=[attempt["worker"] for attempt in made],
    )
    return change(result, _return_value=job.get("result"))


def change(result: Any, **fields: object) -> Any:
    """A TaskResult is frozen for all but its backend."""
    for name, value in fields.items():
        object.__setattr__(result, name, value)
    return result


def _error_of(attempt: Mapping[str, Any]) -> Any:
    if raised := attempt["exception"]:
        path = raised["class"] if "." in raised["class"] else f"builtins.{raised['class']}"
        return api.base.TaskError(exception_class_path=path, traceback=raised["traceback"])
    how = {"exit": f"exit code {attempt['exit_code']}", "signal": attempt["signal"]}.get(attempt["outcome"])
    said = f"Attempt {attempt['number']} on {attempt['worker']}: {how or attempt['outcome']}. {attempt['detail']}"
    return _error(AttemptFailed, said.strip())


def _error(kind: type[Exception], message: str) -> Any:
    path = f"{kind.__module__}.{kind.__qualname__}"
    return api.base.TaskError(exception_class_path=path, traceback=f"{path}: {message}\n")
