"""What the REST client raises, and what a running program's calls raise."""

from collections.abc import Mapping, Sequence
from typing import Any

from mulligan.types import Attempt, Job, JobTask


class ConfigError(Exception):
    """The process cannot start as it is set up. The message says what to change."""


class ClientError(Exception):
    pass


class Unreachable(ClientError):
    """The server, or its database, does not answer."""


class Refused(ClientError):
    """The server rejected the request. `errors` has the `code`, `attr` and `detail` of each fault."""

    def __init__(self, status: int, message: str, errors: Sequence[Mapping[str, Any]] = ()) -> None:
        super().__init__(message)
        self.status, self.errors = status, errors

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.status, str(self), self.errors)


class WaitTimeout(ClientError, TimeoutError):
    """The wait timed out. The job itself is not affected."""

    def __init__(self, message: str = "", job_id: int | None = None) -> None:
        super().__init__(message)
        self.job_id = job_id


class JobFailed(ClientError):
    """A call's job, or a task of a map, failed or was cancelled. Its text ends with the remote traceback or stderr."""

    __module__ = "mulligan"

    def __init__(self, job: Job, attempt: Attempt | None = None, stderr: str = "", task: JobTask | None = None) -> None:
        super().__init__(job, attempt, stderr, task)
        self.job, self.task = job, task  # `task` only in a map
        self.attempt = attempt  # the last that failed, if any did
        self.stderr = stderr  # its end, if the attempt raised no exception
        raised = attempt.get("exception") if attempt else None
        self.exception_class = raised["class"] if raised else None
        self.exception_message = raised["message"] if raised else None
        self.traceback = raised["traceback"] if raised else None
        decision = attempt["decision"] if attempt and task and task["state"] == "failed" else None
        self.reason = decision["reason"] if decision else job["reason"]["message"]

    def __repr__(self) -> str:
        """Short, since a map's results may hold many."""
        return f"JobFailed({str(self).splitlines()[0]!r})"

    def __str__(self) -> str:
        what = f"Task {self.task['index']} of job" if self.task else "Job"
        ended = "was cancelled" if (self.task or self.job)["state"] == "cancelled" else "failed"
        lines = [f"{what} {self.job['id']} ({self.job['app']}) {ended}. {self.reason}"]
        if attempt := self.attempt:
            where = f"Attempt {attempt['number']} on {attempt['worker']}"
            if self.exception_class:
                lines += ["", f"{where} raised:", self.traceback or f"{self.exception_class}: {self.exception_message}"]
            else:
                plain = {"exit": f"exit code {attempt['exit_code']}", "signal": attempt["signal"]}
                how = plain.get(attempt["outcome"] or "") or attempt["outcome"]
                lines += ["", f"{where}: {how}. {attempt['detail']}".strip()]
                lines += ["Its stderr ends with:", self.stderr] if self.stderr.strip() else []
        return "\n".join(lines).rstrip()


class TaskError(Exception):
    """A call was refused. The message says why."""

    in_flight = False  # whether a collective operation is still unfinished


class NotInTask(TaskError):
    """Mulligan did not start this program, or no attempt is running in it now."""


class CollectiveTimeout(TaskError, TimeoutError):
    """The operation timed out but is still in progress: repeat the call, or resume it."""


class CollectiveMismatch(TaskError):
    """Another operation is in flight, which stays valid; or the ranks disagree, and all of them are told."""


class CollectiveOverflow(TaskError, OverflowError):
    """The result does not fit its integer type. All ranks are told."""


class GroupBroken(TaskError):
    """The operation can never finish, nor can any later one. `health()` says who is gone."""


BY_KIND: dict[str, type[TaskError]] = {
    "timeout": CollectiveTimeout,
    "mismatch": CollectiveMismatch,
    "overflow": CollectiveOverflow,
    "broken": GroupBroken,
}
