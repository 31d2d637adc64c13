from functools import cached_property

import msgspec
from django.db import models
from django.db.models import Q

from controlplane.core.commands import placeholders, shell_syntax
from controlplane.core.commands.app_spec import AppSpec
from controlplane.core.parsing import names
from controlplane.core.policy import unit_warnings


class Definition(models.Model):
    """One version of an app. It never changes, so a job keeps the one that it was submitted with."""

    spec = models.JSONField()
    author = models.CharField(max_length=150)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"definition {self.pk}"

    @cached_property
    def parsed(self) -> AppSpec:
        return msgspec.convert(self.spec, AppSpec)


class App(models.Model):
    name = models.CharField(max_length=names.MAX_LENGTH, primary_key=True)
    definition = models.ForeignKey(Definition, models.PROTECT, related_name="+")
    archived = models.BooleanField(default=False)
    # Not in the definition, so that an edit reaches the jobs that wait and renews no process.
    rate_limit = models.CharField(max_length=40, null=True)  # noqa: DJ001 (null is "no limit", as for a queue)
    # What its project last declared: empty for no limit, and null until it has.
    declared_rate_limit = models.CharField(max_length=40, null=True)  # noqa: DJ001
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        indexes = [models.Index(fields=["rate_limit"], condition=Q(rate_limit__isnull=False), name="app_limited")]

    def __str__(self) -> str:
        return self.name

    @property
    def warnings(self) -> list[str]:
        spec = self.definition.parsed
        return [
            *unit_warnings.of_requires(spec.requires),
            *placeholders.unfilled(spec),
            *placeholders.splitting_processes(spec),
            *shell_syntax.warnings(spec),
        ]
