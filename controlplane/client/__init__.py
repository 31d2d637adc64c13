"""What programs use to talk to Mulligan. Importing this needs only the standard library."""

from controlplane.client.errors import (
    CollectiveMismatch,
    CollectiveOverflow,
    CollectiveTimeout,
    GroupBroken,
    NotInTask,
    TaskError,
)
from controlplane.client.rounds import map_reduce_update
from controlplane.client.task import Health, Task, current_task

__all__ = [
    "CollectiveMismatch",
    "CollectiveOverflow",
    "CollectiveTimeout",
    "GroupBroken",
    "Health",
    "NotInTask",
    "Task",
    "TaskError",
    "current_task",
    "map_reduce_update",
]
