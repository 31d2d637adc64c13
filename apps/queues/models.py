from datetime import datetime

from django.db import models

from controlplane.core.parsing import names
from controlplane.core.parsing.units import format_duration


class Queue(models.Model):
    """A node of the tree that the dotted names spell. Other rows name a queue, so history outlives it."""

    class State(models.TextChoices):
        OPEN = "open"
        PAUSED = "paused"
        CLOSED = "closed"

    class Ordering(models.TextChoices):
        FIFO = "fifo"
        FAIR = "fair"

    name = models.CharField(max_length=names.MAX_LENGTH, primary_key=True)
    state = models.CharField(max_length=8, choices=State, default=State.OPEN)
    weight = models.FloatField(default=1)
    ordering = models.CharField(max_length=8, choices=Ordering, default=Ordering.FIFO)
    max_running = models.PositiveIntegerField(null=True)
    max_pending = models.PositiveIntegerField(null=True)
    rate_limit = models.CharField(max_length=40, null=True)  # noqa: DJ001 (null is "no limit", as for the others)

    # Not stored: `add_inherited` names the highest queue in that state, of this one and those above it.
    paused_by: str | None = None
    closed_by: str | None = None

    def __str__(self) -> str:
        return self.name


class Breaker(models.Model):
    """A queue's breaker while it is not closed."""

    queue = models.OneToOneField(Queue, models.CASCADE, related_name="breaker")
    evidence = models.TextField()
    tripped_at = models.DateTimeField()
    opened_at = models.DateTimeField()  # again, after each trial that failed
    until = models.DateTimeField()
    allowed = models.PositiveIntegerField(default=0)  # at once; 0 until its probe has started
    trials_after = models.BigIntegerField(default=0)  # the attempts with higher ids are on trial

    def __str__(self) -> str:
        return f"breaker of {self.queue_id}"

    @property
    def state(self) -> str:
        return "open" if not self.allowed else "probing" if self.allowed == 1 else "recovering"

    def message(self, now: datetime) -> str:
        left = (self.until - now).total_seconds()
        next_step = {
            "open": f"A probe runs in {format_duration(left)}." if left > 0 else "The next task runs as a probe.",
            "probing": "A probe is running.",
            "recovering": f"Attempts succeed again, and {self.allowed:,} are let through at once.",
        }
        return f"The breaker of queue {self.queue_id} is open: {self.evidence} {next_step[self.state]}"
