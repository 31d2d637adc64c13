from operator import attrgetter

from django.db import models


class FastModel(models.Model):
    """For rows that are handled by the thousand: Django finds `pk` by several calls, also for every hash."""

    id: int
    pk = property(attrgetter("id"), models.Model.pk.fset)

    class Meta:
        abstract = True
