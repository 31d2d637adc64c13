from datetime import timedelta

from django.db import models

from controlplane.core.parsing import names

HOURS_KEPT = timedelta(days=90)  # the rows for whole days are kept for ever


class Usage(models.Model):
    """What the attempts of one queue, app and user took in one hour or day. It names them, and so outlives them."""

    span = models.PositiveIntegerField()
    slot = models.DateTimeField()
    queue = models.CharField(max_length=names.MAX_LENGTH)
    job_queue = models.CharField(max_length=names.MAX_LENGTH, default="", db_default="")  # differs after a re-put
    app = models.CharField(max_length=names.MAX_LENGTH)
    user = models.TextField(blank=True)  # or "schedule NAME"; empty for a Celery message
    attempts = models.BigIntegerField(default=0)
    failed_attempts = models.BigIntegerField(default=0)
    run_seconds = models.FloatField(default=0)
    cpu_seconds = models.FloatField(default=0)
    lost_seconds = models.FloatField(default=0)  # the run time of the failed attempts

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["span", "slot", "queue", "app", "user", "job_queue"], name="one_usage")
        ]

    def __str__(self) -> str:
        return f"{self.app} in {self.queue} at {self.slot}"
