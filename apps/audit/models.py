from django.db import models


class Entry(models.Model):
    at = models.DateTimeField(auto_now_add=True)
    user = models.CharField(max_length=150)  # a name, so that it outlives the user
    action = models.CharField(max_length=32)
    target = models.TextField()
    queue = models.TextField(
        blank=True, default="", db_default="", help_text="The queue concerned; empty for what is cluster-wide."
    )
    details = models.TextField(blank=True)
    before = models.JSONField(null=True, blank=True, help_text="What changed, as it was; null for something new.")
    after = models.JSONField(null=True, blank=True, help_text="What changed, as it became; null for a deletion.")

    class Meta:
        verbose_name_plural = "entries"
        indexes = [models.Index(fields=["queue", "id"], name="audit_by_queue")]

    def __str__(self) -> str:
        return f"{self.user}: {self.action} {self.target}"
