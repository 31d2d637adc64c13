"""What programs use to talk to Mulligan. Importing this needs only the standard library."""

from typing import TYPE_CHECKING

from mulligan.actions import Fail, Retry
from mulligan.errors import (
    ClientError,
    CollectiveMismatch,
    CollectiveOverflow,
    CollectiveTimeout,
    ConfigError,
    GroupBroken,
    JobFailed,
    NotInTask,
    Refused,
    TaskError,
    Unreachable,
    WaitTimeout,
)
from mulligan.rounds import map_reduce_update
from mulligan.task import Health, Task, current_task

if TYPE_CHECKING:
    from mulligan.client import Client
else:

    def __getattr__(name):
        """Client needs httpx, so it is imported only when it is asked for."""
        if name != "Client":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from mulligan.client import Client

        return Client


__version__ = "0.2.0"

__all__ = [
    "Client",
    "ClientError",
    "CollectiveMismatch",
    "CollectiveOverflow",
    "CollectiveTimeout",
    "ConfigError",
    "Fail",
    "GroupBroken",
    "Health",
    "JobFailed",
    "NotInTask",
    "Refused",
    "Retry",
    "Task",
    "TaskError",
    "Unreachable",
    "WaitTimeout",
    "current_task",
    "map_reduce_update",
]
