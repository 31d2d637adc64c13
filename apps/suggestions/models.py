from datetime import timedelta

from django.db import models

DISMISSED_FOR = timedelta(days=30)


class Dismissal(models.Model):
    """Hides one kind of suggestion for a scope from everyone. Suggestions themselves are not stored."""

    scope = models.CharField(max_length=220)
    kind = models.CharField(max_length=32)
    cause = models.BigIntegerField(default=0)  # 0 for a kind that is not about one
    by = models.CharField(max_length=150)
    until = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["scope", "kind", "cause"], name="one_dismissal")]

    def __str__(self) -> str:
        return f"{self.kind} for {self.scope}"
