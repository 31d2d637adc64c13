"""What programs use to talk to Mulligan. Importing this needs only the standard library."""

from controlplane.client.task import NotInTask, Task, TaskError, current_task

__all__ = ["NotInTask", "Task", "TaskError", "current_task"]
