from operator import attrgetter
from typing import ClassVar

from django.db import models


class FastModel(models.Model):
    """For rows that are handled by the thousand: Django finds `pk` by several calls, also for every hash."""

    id: int
    pk = property(attrgetter("id"), models.Model.pk.fset)
    read_on_demand: ClassVar[tuple[str, ...]] = ()  # large fields, which are left out when whole rows are read

    class Meta:
        abstract = True
