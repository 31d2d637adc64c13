from datetime import datetime
from itertools import islice

from django.db import models
from django.utils.timezone import now

from controlplane.core.commands import placeholders
from controlplane.core.cron import checks
from controlplane.core.cron.times import format_times, in_words, times_after, zone_warnings
from controlplane.core.parsing import names
from controlplane.core.policy import unit_warnings

_TIMES_SHOWN = 3


class Schedule(models.Model):
    class Overlap(models.TextChoices):
        SKIP = "skip"
        ALLOW = "allow"
        REPLACE = "replace"

    name = models.CharField(max_length=names.MAX_LENGTH, primary_key=True)
    cron = models.CharField(max_length=200)
    timezone = models.CharField(max_length=64)
    job = models.JSONField()
    overlap = models.CharField(max_length=8, choices=Overlap)
    enabled = models.BooleanField()

    next_at = models.DateTimeField(null=True, db_index=True)  # it moves on in the transaction that submits the job
    last_at = models.DateTimeField(null=True)
    last_job = models.BigIntegerField(null=True)  # an id, so that pruning need not look here
    last_note = models.TextField(blank=True)
    is_failing = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.name

    @property
    def in_words(self) -> str:
        return in_words(self.cron)

    @property
    def next_times(self) -> list[datetime]:
        """Also while it is paused, so that it can be checked before it is resumed."""
        return list(islice(times_after(self.cron, self.timezone, now()), _TIMES_SHOWN))

    @property
    def summary(self) -> str:
        times = format_times(self.next_times, self.timezone)
        return (
            f"{self.in_words}, in {self.timezone}. {'Next' if self.enabled else 'It is paused, or else next'}: {times}."
        )

    @property
    def warnings(self) -> list[str]:
        job = self.job
        of_job = [
            *unit_warnings.of_needs(job.get("requires", {}), job.get("driver")),
            *placeholders.unfilled_in_job(job.get("name", ""), job.get("tags", []), job.get("params", {})),
            *unit_warnings.of_policy(job.get("policy", {})),
        ]
        of_times = checks.warnings(self.cron) + zone_warnings(self.timezone)
        return of_times + [f"job: {warning}" for warning in of_job]
