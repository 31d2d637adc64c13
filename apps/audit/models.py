from django.db import models


class Entry(models.Model):
    at = models.DateTimeField(auto_now_add=True)
    user = models.CharField(max_length=150)  # a name, so that it outlives the user
    action = models.CharField(max_length=32)
    target = models.TextField()
    details = models.TextField(blank=True)

    class Meta:
        verbose_name_plural = "entries"

    def __str__(self) -> str:
        return f"{self.user}: {self.action} {self.target}"
