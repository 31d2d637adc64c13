from django.db import models


class Note(models.Model):
    app = models.CharField(max_length=200)

    def __str__(self) -> str:
        return self.app
