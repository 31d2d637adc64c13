"""The states and kinds of jobs, and why a task waits."""

from django.db import models


class State(models.TextChoices):
    PENDING = "pending"
    RUNNING = "running"
    BACKOFF = "backoff"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


WAITING = (State.PENDING, State.BACKOFF)
UNFINISHED = (*WAITING, State.RUNNING)
FINISHED = (State.SUCCEEDED, State.FAILED, State.CANCELLED)


class AttemptState(models.TextChoices):
    ASSIGNED = "assigned"
    STARTED = "started"
    ENDED = "ended"


class JobKind(models.TextChoices):
    SINGLE = "single"
    ARRAY = "array"
    SERVICE = "service"
    GROUP = "group"


class Wait(models.TextChoices):
    """Why a waiting task is not due. Each but the last is also a reason code."""

    RETRY_BACKOFF = "retry_backoff"
    LAUNCH_DELAY = "launch_delay"
    NOT_BEFORE = "not_before"
    DEPENDENCY = "dependency"
    KEY = "concurrency_key"
    STOPPING = "stopping"
    SENT = "sent_ahead"  # it has an attempt, which is not known to have a slot yet
    HELD = "held"  # until its driver is ready, or its group has room
