"""Waiting for a job or a run, and turning a job's end into a result or an exception."""

from __future__ import annotations

import warnings
from collections import deque
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, cast

from mulligan.errors import ClientError, JobFailed
from mulligan.polling import Deadline, poll_until
from mulligan.rest import route
from mulligan.types import Attempt, Job, JobTask, Run, is_over

if TYPE_CHECKING:
    from mulligan.client import Client

Work = TypeVar("Work", Job, Run)

_LONG_POLL = 25.0  # seconds; proxies commonly give up at 30 or 60
_SHORT_POLL = 1.0
_STDERR_BYTES = 4000
_NO_FAILURES = (None, "succeeded", "cancelled", "stopped")


def wait(
    client: Client,
    job: int,
    deadline: Deadline,
    on_look: Callable[[Job], object] | None = None,
    has_answered: bool = False,
) -> Job:
    return wait_at(client, route("jobs", job), deadline, on_look, has_answered)


def wait_at(
    client: Client,
    path: str,
    deadline: Deadline,
    on_look: Callable[[Work], object] | None,
    has_answered: bool = False,
) -> Work:
    longest = 0.0 if on_look else _LONG_POLL  # a watcher gets its first look at once

    def look() -> Work:
        patience = deadline.left(client.api.patience) if has_answered else None
        query = {"wait": f"{deadline.left(longest):.3f}"}
        return cast(Work, client.call("GET", path, params=query, patience=patience))

    looks = poll_until(look, deadline, has_answered)
    while True:
        seen, has_answered = next(looks), True
        if on_look:
            on_look(seen)
            longest = _SHORT_POLL
        if is_over(seen):
            return seen


def describe(app: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The submission, as far as all calls share it."""
    for name in ("array", "group", "service", "driver", "params"):
        if name in options:
            raise TypeError(f"{name} is no option of a call. For such a job, use submit() and wait().")
    return {"app": app, **options}


def call(client: Client, submission: Mapping[str, Any], deadline: Deadline, key: str | None) -> Any:
    # A quick job takes one request. The wait is short, since only one with the job's id can outlast an outage.
    query = {"wait": f"{deadline.left(_SHORT_POLL):.3f}"}
    job: Job = client.post_once("jobs/", submission, key, params=query, patience=deadline.left(client.api.patience))
    if not is_over(job):
        deadline.what, deadline.job = f"Job {job['id']}", job["id"]
        deadline.check()
        job = wait(client, job["id"], deadline, has_answered=True)
    if job["state"] != "succeeded":
        raise failure(client, job)
    # A server of 0.1.0 gives no result here, and a warning may say why there is none.
    if "result" not in job or (job["result"] is None and job["warnings"]):
        return result_of(job["id"], next(client.tasks(job["id"])))
    return job["result"]


def result_of(job: int, task: JobTask) -> Any:
    if error := task.get("result_error"):
        warnings.warn(f"The result of task {task['index']} of job {job} was ignored: {error}", stacklevel=3)
    return task["result"]


def failure(client: Client, job: Job, task: JobTask | None = None) -> JobFailed:
    """With the last attempt that failed, of this task or else of the job's only one."""
    attempt, stderr = None, ""
    if task is None or task["attempts"]:
        attempts = client.attempts(job["id"], task["index"] if task else None)
        failed = deque((found for found in attempts if found["outcome"] not in _NO_FAILURES), maxlen=1)
        attempt = failed.pop() if failed else None
    if attempt and not attempt.get("exception"):
        stderr = _end_of_stderr(client, attempt)
    return JobFailed(job, attempt, stderr, task)


def _end_of_stderr(client: Client, attempt: Attempt) -> str:
    """It may still be on its way from the worker, so it is waited for, but not long."""
    path, query = route("attempts", attempt["id"], "log"), {"stream": "stderr", "tail": _STDERR_BYTES}
    deadline, text = Deadline(3), ""
    try:
        for response in poll_until(lambda: client.api.request("GET", path, params=query), deadline):
            text = response.content.decode(errors="replace")
            if int(response.headers["X-Log-Size"]) > _STDERR_BYTES:
                text = "..." + text
            if response.headers["X-Log-Complete"] == "true":
                break
    except ClientError:  # the job's failure matters more
        pass
    return text
