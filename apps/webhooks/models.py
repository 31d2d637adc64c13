from django.db import models

EVENTS = (
    *("job.succeeded", "job.failed", "job.cancelled", "job.limit_reached"),
    *("run.succeeded", "run.failed", "run.cancelled"),
    *("worker.lost", "worker.quarantined", "breaker.opened"),
)


class Webhook(models.Model):
    url = models.TextField()
    events = models.JSONField()
    secret = models.TextField()  # signing needs it whole, so it cannot be hashed
    enabled = models.BooleanField(default=True)
    disabled_reason = models.TextField(db_default="", default="")  # if it was not an admin who turned it off
    retry_after = models.DateTimeField(null=True)  # the receiver asked to be sent nothing until then
    failing_since = models.DateTimeField(null=True)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"webhook:{self.pk}"


class Delivery(models.Model):
    class State(models.TextChoices):
        PENDING = "pending"
        DELIVERED = "delivered"
        FAILED = "failed"

    webhook = models.ForeignKey(Webhook, models.CASCADE, related_name="deliveries", db_index=False)
    message_id = models.CharField(max_length=40)
    payload = models.JSONField()
    state = models.CharField(max_length=10, choices=State, default=State.PENDING)
    created_at = models.DateTimeField(db_index=True)
    next_at = models.DateTimeField(null=True)  # while it is pending
    tries = models.PositiveIntegerField(default=0)
    log = models.JSONField(default=list)  # {at, status, error} of the latest tries

    class Meta:
        indexes = [
            models.Index(fields=["webhook", "id"], name="delivery_log"),
            models.Index(
                fields=["webhook", "next_at", "id"], condition=models.Q(next_at__isnull=False), name="delivery_due"
            ),
        ]

    def __str__(self) -> str:
        return self.message_id
