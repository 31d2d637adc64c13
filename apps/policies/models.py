from django.db import models

from controlplane.core.policy.resolution import Layer


class Policy(models.Model):
    """What one scope sets and locks, as of its latest revision."""

    scope = models.CharField(max_length=220, unique=True)
    revision = models.PositiveIntegerField(default=0)
    values = models.JSONField(default=dict)
    locked = models.JSONField(default=list)

    class Meta:
        verbose_name_plural = "policies"

    def __str__(self) -> str:
        return self.scope

    @staticmethod
    def ensure(*scopes: str) -> None:
        Policy.objects.bulk_create([Policy(scope=scope) for scope in scopes], ignore_conflicts=True)

    @property
    def layer(self) -> Layer:
        return Layer(self.scope, self.values, self.locked)


class Revision(models.Model):
    policy = models.ForeignKey(Policy, models.CASCADE, related_name="revisions", db_index=False)
    number = models.PositiveIntegerField()
    author = models.CharField(max_length=150)
    comment = models.TextField(blank=True)
    before = models.JSONField()  # {values, locked}
    after = models.JSONField()
    created_at = models.DateTimeField(auto_now_add=True)
    # Set once every waiting task has been decided again, so that a scheduler that dies midway is made up for.
    applied = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["policy", "number"], name="revision_number")]
        indexes = [models.Index(fields=["id"], condition=models.Q(applied=False), name="revision_unapplied")]

    def __str__(self) -> str:
        return f"{self.policy.scope}, revision {self.number}"
