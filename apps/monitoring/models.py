from django.db import models

from controlplane.core.parsing import names


class Total(models.Model):
    """A counter. It is a row, because the scheduler counts and any web process may be asked."""

    metric = models.CharField(max_length=32)
    queue = models.CharField(max_length=names.MAX_LENGTH, blank=True)
    label = models.CharField(max_length=32, blank=True)
    value = models.FloatField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["metric", "queue", "label"], name="one_total")]

    def __str__(self) -> str:
        return f"{self.metric} {self.queue} {self.label}"


PASS_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, float("inf"))
