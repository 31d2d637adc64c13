from django.db import models

from controlplane.core.parsing import names


class Timing(models.Model):
    """How long the tasks of one queue or app waited and ran in one minute, hour or day, and how many there were.

    A queue's rows include the queues below it, so that a chart reads one row for each slot. What only some may
    see has a `job_queue`: the attempts that were re-put into a queue from outside it, and an app's by queue. An app
    also has rows without one, which hold the sum of those.
    """

    class Of(models.TextChoices):
        ALL = "all"
        QUEUE = "queue"
        APP = "app"

    of = models.CharField(max_length=5, choices=Of)
    name = models.CharField(max_length=names.MAX_LENGTH, blank=True)
    job_queue = models.CharField(max_length=names.MAX_LENGTH, blank=True)
    span = models.PositiveIntegerField()
    slot = models.DateTimeField()
    # Packed histograms; see core/histograms.py.
    waits = models.JSONField(default=list)  # of the attempts that were started
    run_times = models.JSONField(default=list)  # of those that ended
    # Sums over the slot's samples. Only the rows of all count those, so an idle queue needs no row.
    samples = models.PositiveIntegerField(default=0)
    waiting = models.BigIntegerField(default=0)
    running = models.BigIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["of", "name", "span", "job_queue", "slot"], name="one_timing")]
        indexes = [models.Index(fields=["span", "slot"], name="timing_by_age")]

    def __str__(self) -> str:
        return f"{self.of} {self.name} at {self.slot}"


class DemoHistory(models.Model):
    """Says that all history up to `until` was made up by the demo. There is one at most."""

    until = models.DateTimeField()
    last_job = models.BigIntegerField()
    shared_rows = models.JSONField()  # its part of the roll-ups to which real attempts are added too

    def __str__(self) -> str:
        return f"demo history until {self.until}"
