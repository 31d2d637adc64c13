"""What the REST client raises, and what a running program's calls raise."""

from collections.abc import Mapping, Sequence
from typing import Any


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
