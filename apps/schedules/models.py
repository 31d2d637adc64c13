from datetime import datetime
from itertools import islice
from typing import Any

from django.db import models
from django.utils.timezone import now

from apps.workflows.models import Workflow
from controlplane.core.commands import placeholders
from controlplane.core.commands.parameters import read_params
from controlplane.core.cron import checks, due_time
from controlplane.core.cron.times import format_times, in_words, times_after, zone_warnings
from controlplane.core.parsing import names
from controlplane.core.parsing.errors import FieldErrors, Invalid
from controlplane.core.policy import unit_warnings

LAST_TIME = ("last_at", "last_job", "last_run", "overlapped_jobs", "last_note", "is_failing")
_TIMES_SHOWN = 3


class Schedule(models.Model):
    class Overlap(models.TextChoices):
        SKIP = "skip"
        ALLOW = "allow"
        REPLACE = "replace"

    name = models.CharField(max_length=names.MAX_LENGTH, primary_key=True)
    cron = models.CharField(max_length=200)
    timezone = models.CharField(max_length=64)
    job = models.JSONField()  # empty if it starts a workflow
    workflow = models.ForeignKey(Workflow, models.PROTECT, null=True, related_name="+")
    params = models.JSONField(default=dict)  # for the workflow
    overlap = models.CharField(max_length=8, choices=Overlap)
    enabled = models.BooleanField()

    next_at = models.DateTimeField(null=True, db_index=True)  # it moves on in the transaction that starts the work
    last_at = models.DateTimeField(null=True)
    last_job = models.BigIntegerField(null=True)  # an id, so that pruning need not look here
    last_run = models.BigIntegerField(null=True)
    overlapped_jobs = models.JSONField(default=list)  # still unfinished when someone ran it by hand beside them
    last_note = models.TextField(blank=True)
    is_failing = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.name

    @property
    def definition(self) -> dict[str, Any]:
        """As it is given."""
        own = {field: getattr(self, field) for field in ("name", "cron", "timezone", "job", "overlap", "enabled")}
        return own | {"workflow": {"name": self.workflow_id, "params": self.params} if self.workflow_id else None}

    @property
    def latest_jobs(self) -> list[int]:
        """Those that the next one must not overlap, if they are unfinished."""
        return [*self.overlapped_jobs, *filter(None, [self.last_job])]

    def take_last_time(self, locked: "Schedule") -> None:
        """The scheduler or a user may have run it since this copy was read."""
        vars(self).update({field: getattr(locked, field) for field in LAST_TIME})

    def params_at(self, at: datetime) -> dict[str, Any]:
        """The values of all its workflow's parameters for a due time. Raises `Invalid` if they do not fit."""
        assert self.workflow
        errors, filled = FieldErrors(), dict(self.params)
        for name, value in self.params.items():
            with errors.at(f"workflow.params.{name}"):
                filled[name] = due_time.fill(value, at, self.timezone)
        errors.raise_any()
        with errors.at("workflow.params"):
            params = read_params(self.workflow.parameters, filled)
        errors.raise_any()
        return params

    @property
    def in_words(self) -> str:
        return in_words(self.cron)

    @property
    def next_times(self) -> list[datetime]:
        """Also while it is paused, so that it can be checked before it is resumed."""
        return list(islice(times_after(self.cron, self.timezone, now()), _TIMES_SHOWN))

    @property
    def summary(self) -> str:
        times = format_times(self.next_times, self.timezone)
        return (
            f"{self.in_words}, in {self.timezone}. {'Next' if self.enabled else 'It is paused, or else next'}: {times}."
        )

    @property
    def warnings(self) -> list[str]:
        job = self.job
        of_job = [
            *unit_warnings.of_needs(job.get("requires", {}), job.get("driver")),
            *placeholders.unfilled_in_job(job.get("name", ""), job.get("tags", []), job.get("params", {})),
            *placeholders.unfilled_in_key(job.get("concurrency")),
            *due_time.unfilled_in_job(job.get("params", {})),
            *unit_warnings.of_policy(job.get("policy", {})),
        ]
        of_times = checks.warnings(self.cron) + zone_warnings(self.timezone)
        return of_times + [f"job: {warning}" for warning in of_job] + self._misfits()

    def _misfits(self) -> list[str]:
        try:
            if self.workflow:
                self.params_at(now())
        except Invalid as invalid:
            return [f"{error} Until this fits workflow {self.workflow}, no run starts." for error in invalid.errors]
        return []
