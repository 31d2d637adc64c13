from django.db import models

from controlplane.core.outcomes import format_outcome
from controlplane.core.parsing import names


class Cause(models.Model):
    digest = models.CharField(max_length=32, unique=True)
    app = models.CharField(max_length=names.MAX_LENGTH)
    outcome = models.CharField(max_length=16)
    exit_code = models.IntegerField(null=True)
    signal = models.CharField(max_length=16, blank=True)
    line = models.TextField(blank=True)  # masked; for an exception, its class and place
    exception = models.TextField(blank=True, default="", db_default="")  # its class
    place = models.TextField(blank=True, default="", db_default="")

    first_seen = models.DateTimeField()
    last_seen = models.DateTimeField(db_index=True)
    sample = models.JSONField()  # {attempt, job, task_index, number, line} of the latest, and an exception's message

    def __str__(self) -> str:
        return f"{self.app}: {self.ending}"

    @property
    def ending(self) -> str:
        return format_outcome(self.outcome, self.exit_code, self.signal, self.exception)


class Sighting(models.Model):
    """A cause among the jobs of one queue. Teams may share a cause, and each must see only its own sample."""

    cause = models.ForeignKey(Cause, models.CASCADE, related_name="sightings", db_index=False)
    queue = models.CharField(max_length=names.MAX_LENGTH)  # the jobs', wherever the attempts ran
    first_seen = models.DateTimeField()
    last_seen = models.DateTimeField()
    sample = models.JSONField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cause", "queue"], name="one_sighting")]

    def __str__(self) -> str:
        return f"cause {self.cause_id} in {self.queue}"


class Tally(models.Model):
    """The failures of one cause in one slot of time, so that no list has to count attempts."""

    cause = models.ForeignKey(Cause, models.CASCADE, related_name="tallies")
    span = models.PositiveIntegerField()
    slot = models.DateTimeField()
    queue = models.CharField(max_length=names.MAX_LENGTH)
    job_queue = models.CharField(max_length=names.MAX_LENGTH, default="", db_default="")  # differs after a re-put
    worker = models.CharField(max_length=names.MAX_LENGTH)
    version = models.PositiveIntegerField(default=0, db_default=0)  # of the cause's app; 0 if it has none
    count = models.PositiveIntegerField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["span", "slot", "cause", "queue", "job_queue", "worker", "version"], name="one_tally"
            )
        ]

    def __str__(self) -> str:
        return f"{self.count} of cause {self.cause_id}"
