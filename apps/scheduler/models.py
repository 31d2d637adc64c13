from datetime import datetime

from django.db import models

from apps.common.rows import select


class Lease(models.Model):
    """The one row that says which scheduler leads. A row, because advisory locks fail behind a pooler."""

    epoch = models.BigIntegerField(default=0)
    host = models.TextField(blank=True)
    pid = models.IntegerField(default=0)
    expires_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"epoch {self.epoch}, held by process {self.pid} on {self.host}"

    def lasts(self, now: datetime) -> bool:
        return self.expires_at is not None and self.expires_at > now

    @classmethod
    def is_held(cls, now: datetime) -> bool:
        return any(lease.lasts(now) for lease in select(cls, "true"))
