"""What programs use to talk to Mulligan. Importing this needs only the standard library."""

from typing import TYPE_CHECKING

from controlplane.client.errors import (
    ClientError,
    CollectiveMismatch,
    CollectiveOverflow,
    CollectiveTimeout,
    GroupBroken,
    NotInTask,
    Refused,
    TaskError,
    Unreachable,
    WaitTimeout,
)
from controlplane.client.rounds import map_reduce_update
from controlplane.client.task import Health, Task, current_task

if TYPE_CHECKING:
    from controlplane.client.client import Client
else:

    def __getattr__(name):
        """Client needs httpx, so it is imported only when it is asked for."""
        if name != "Client":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from controlplane.client.client import Client

        return Client


__all__ = [
    "Client",
    "ClientError",
    "CollectiveMismatch",
    "CollectiveOverflow",
    "CollectiveTimeout",
    "GroupBroken",
    "Health",
    "NotInTask",
    "Refused",
    "Task",
    "TaskError",
    "Unreachable",
    "WaitTimeout",
    "current_task",
    "map_reduce_update",
]
