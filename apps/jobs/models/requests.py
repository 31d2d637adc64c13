"""What users have asked for, where that outlasts the request."""

from django.conf import settings
from django.db import models
from django.db.models import Q

from apps.jobs.models.jobs import Job


class Submission(models.Model):
    """What an Idempotency-Key has been used for."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, db_index=False, related_name="+")
    key = models.CharField(max_length=255)
    digest = models.CharField(max_length=64)
    first_job = models.ForeignKey(Job, models.CASCADE, null=True, related_name="+")  # the key is pruned with it
    job_ids = models.JSONField(default=list)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "key"], name="submission_key")]

    def __str__(self) -> str:
        return self.key


class BulkAction(models.Model):
    """One action on every job that matched a filter. It goes through them by id, so it meets each once."""

    class Verb(models.TextChoices):
        CANCEL = "cancel"
        RETRY = "retry"
        RUN_NOW = "run-now"
        USE_LATEST = "use-latest"

    ALREADY = "already"  # the code of a skip where the job was as the action would leave it

    action = models.CharField(max_length=16, choices=Verb)
    latest = models.BooleanField(default=False, db_default=False)  # a retry moves each job to the latest version
    filter = models.JSONField()
    dependants = models.JSONField(null=True)  # in place of a filter: the ids, in order, of a retried job's dependants
    chosen = models.TextField(null=True)  # noqa: DJ001 (the ids that were counted, packed; null in actions of 0.1.0)
    shown_at = models.DateTimeField(null=True)  # a job that was retried after this is left alone
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, db_index=False, related_name="+")
    role = models.CharField(max_length=16)
    apps = models.JSONField(default=list)
    matched = models.PositiveIntegerField()
    last_job = models.BigIntegerField()  # later submissions are left alone
    after_job = models.BigIntegerField(default=0)
    large_jobs = models.JSONField(null=True)  # the ids of those that the request has dealt with, out of turn
    done = models.PositiveIntegerField(default=0)
    skipped = models.PositiveIntegerField(default=0)
    first_refusal = models.TextField(blank=True)
    skips = models.JSONField(default=list)  # {code, count, example} for each reason
    held = models.JSONField(default=dict)  # by paused queue, how many of its jobs cannot start
    created_at = models.DateTimeField()
    finished_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [models.Index(fields=["id"], condition=Q(finished_at__isnull=True), name="action_unfinished")]

    def __str__(self) -> str:
        return f"{'move' if self.action == self.Verb.USE_LATEST else self.action} of {self.matched:,} jobs"

    def skip(self, code: str, sentence: str) -> None:
        if not (same := next((each for each in self.skips if each["code"] == code), None)):
            self.skips.append(same := {"code": code, "count": 0, "example": sentence})
        same["count"] += 1
        self.skipped += 1
        self.first_refusal = self.first_refusal or sentence

    @property
    def moves_jobs(self) -> bool:
        """To the latest version."""
        return self.latest or self.action == self.Verb.USE_LATEST
