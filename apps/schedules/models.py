from django.db import models

from controlplane.core import cron, names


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
        return cron.in_words(self.cron)
