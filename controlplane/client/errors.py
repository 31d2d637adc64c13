"""What a running program's calls raise."""


class TaskError(Exception):
    """A call was refused. The message says why."""

    in_flight = False  # whether a collective operation is still unfinished


class NotInTask(TaskError):
    """Mulligan did not start this program."""


class CollectiveTimeout(TaskError, TimeoutError):
    """The operation goes on: repeat the call, or resume it."""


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
