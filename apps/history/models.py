from django.db import models

from controlplane.core.parsing import names
from controlplane.core.parsing.units import HOUR


class Activity(models.Model):
    """The attempts that ended in one slot of time: everywhere, in one queue, on one worker, or of one app."""

    class Of(models.TextChoices):
        ALL = "all"
        QUEUE = "queue"
        WORKER = "worker"
        APP = "app"

    of = models.CharField(max_length=6, choices=Of)
    span = models.PositiveIntegerField()
    slot = models.DateTimeField()
    name = models.CharField(max_length=names.MAX_LENGTH, blank=True)
    # Only in an app's rows and in a queue's, where it differs from the name after a re-put.
    job_queue = models.CharField(max_length=names.MAX_LENGTH, blank=True, default="", db_default="")
    succeeded = models.BigIntegerField(default=0)
    retried = models.BigIntegerField(default=0)
    failed = models.BigIntegerField(default=0)  # with no retry to follow

    class Meta:
        constraints = [models.UniqueConstraint(fields=["of", "span", "slot", "name", "job_queue"], name="one_activity")]

    def __str__(self) -> str:
        return f"{self.of} {self.name} at {self.slot}"


class RetryTally(models.Model):
    """The nth retries that ended in one slot of time."""

    span = models.PositiveIntegerField(default=HOUR, db_default=HOUR)
    slot = models.DateTimeField()
    queue = models.CharField(max_length=names.MAX_LENGTH)
    job_queue = models.CharField(max_length=names.MAX_LENGTH, default="", db_default="")  # differs after a re-put
    app = models.CharField(max_length=names.MAX_LENGTH)
    worker = models.CharField(max_length=names.MAX_LENGTH)
    version = models.PositiveIntegerField(default=0, db_default=0)  # of the app; 0 if it has none
    retry = models.PositiveIntegerField()
    in_place = models.BooleanField()
    tried = models.BigIntegerField(default=0)
    saved = models.BigIntegerField(default=0)
    wasted = models.FloatField(default=0)  # their run time, once their task has failed all the same

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["span", "slot", "queue", "job_queue", "app", "worker", "version", "retry", "in_place"],
                name="one_retry_tally",
            )
        ]

    def __str__(self) -> str:
        return f"retry {self.retry} of {self.app} at {self.slot}"


LAST_RETRY = 10  # stands for all later ones too
