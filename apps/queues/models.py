from django.db import models

from controlplane.core import names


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

    def __str__(self) -> str:
        return self.name
