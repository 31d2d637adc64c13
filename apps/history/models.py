from django.db import models

from controlplane.core.parsing import names


class Activity(models.Model):
    """The attempts that ended in one slot of time: everywhere, in one queue, or on one worker."""

    class Of(models.TextChoices):
        ALL = "all"
        QUEUE = "queue"
        WORKER = "worker"

    of = models.CharField(max_length=6, choices=Of)
    span = models.PositiveIntegerField()
    slot = models.DateTimeField()
    name = models.CharField(max_length=names.MAX_LENGTH, blank=True)
    succeeded = models.BigIntegerField(default=0)
    retried = models.BigIntegerField(default=0)
    failed = models.BigIntegerField(default=0)  # with no retry to follow

    class Meta:
        constraints = [models.UniqueConstraint(fields=["of", "span", "slot", "name"], name="one_activity")]

    def __str__(self) -> str:
        return f"{self.of} {self.name} at {self.slot}"


class RetryTally(models.Model):
    """The nth retries that ended in one hour."""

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
                fields=["slot", "queue", "job_queue", "app", "worker", "version", "retry", "in_place"],
                name="one_retry_tally",
            )
        ]

    def __str__(self) -> str:
        return f"retry {self.retry} of {self.app} at {self.slot}"


LAST_RETRY = 10  # stands for all later ones too
