"""What Mulligan keeps of the Celery messages that it has made into jobs."""

from datetime import timedelta

from django.db import models
from django.db.models import Q

from apps.jobs.models.jobs import Job


class TaskMessage(models.Model):
    """The message that a job was made from. Only the project's own process runs its envelopes."""

    job = models.OneToOneField(Job, models.CASCADE, primary_key=True, related_name="message")
    celery_id = models.CharField(max_length=255)  # not unique: `replace` passes it on, and a sender may use it again
    parent_id = models.CharField(max_length=255, blank=True)
    root_id = models.CharField(max_length=255, blank=True)
    digest = models.CharField(max_length=32)
    tag = models.CharField(max_length=64, blank=True)
    args_repr = models.TextField(blank=True)
    kwargs_repr = models.TextField(blank=True)

    envelope = models.BinaryField()
    retry_envelope = models.BinaryField(null=True)  # what the latest `self.retry()` made
    error = models.TextField(blank=True)  # of its latest attempt; see `TaskEnd`

    expires_at = models.DateTimeField(null=True)  # no attempt starts after this; cleared once that is dealt with
    is_revoked = models.BooleanField(default=False)

    class Meta:
        indexes = [
            models.Index(fields=["celery_id"], name="message_by_id"),
            models.Index(fields=["parent_id"], condition=Q(parent_id__gt=""), name="message_by_parent"),
            models.Index(fields=["expires_at"], condition=Q(expires_at__isnull=False), name="message_expiry"),
        ]

    def __str__(self) -> str:
        return self.celery_id


class Revocation(models.Model):
    """A revoked id whose message may have yet to arrive."""

    KEPT_FOR = timedelta(hours=3)  # as long as Celery's workers remember one

    celery_id = models.CharField(max_length=255, db_index=True)
    broker = models.TextField()
    created_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return self.celery_id
