from django.db import models

from controlplane.core.parsing import names


class JobCount(models.Model):
    """A change in how many jobs are in a state. Writers only append, so none waits for another; readers add up."""

    queue = models.CharField(max_length=names.MAX_LENGTH)
    state = models.CharField(max_length=10)
    app = models.CharField(max_length=names.MAX_LENGTH, default="", db_default="")  # only for the states that wait
    change = models.BigIntegerField()

    class Meta:
        db_table = "history_jobcount"  # as released

    def __str__(self) -> str:
        return f"{self.change:+} {self.state} in {self.queue}"
