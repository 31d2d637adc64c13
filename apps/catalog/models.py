from functools import cached_property
from typing import Any

import msgspec
from django.db import models
from django.db.models import Q

from controlplane.core.commands import placeholders, shell_syntax
from controlplane.core.commands.app_spec import AppSpec
from controlplane.core.parsing import names
from controlplane.core.policy import unit_warnings

# The app under which `mulligan run` files its commands. Each of its jobs has a definition of its own.
AD_HOC = "adhoc"


class Definition(models.Model):
    """One version of an app. It never changes, so a job keeps the one that it has until someone moves it."""

    app_name = models.CharField(max_length=names.MAX_LENGTH, blank=True)
    number = models.PositiveIntegerField(null=True)  # none for the commands of `mulligan run`
    spec = models.JSONField()
    digest = models.CharField(max_length=32, blank=True)  # AppSpec.digest
    rate_limit = models.CharField(max_length=40, null=True)  # noqa: DJ001 (for the record; the app's is in force)
    restored_from = models.PositiveIntegerField(null=True)
    author = models.CharField(max_length=150)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        indexes = [
            models.Index(fields=["app_name", "number"], name="definition_by_app"),
            models.Index(fields=["created_at"], condition=Q(number__gt=1), name="definition_by_time"),
        ]

    def __str__(self) -> str:
        return f"version {self.number} of {self.app_name}" if self.number else f"definition {self.pk}"

    @cached_property
    def parsed(self) -> AppSpec:
        return msgspec.convert(self.spec, AppSpec)

    @property
    def fields(self) -> dict[str, Any]:
        return self.parsed.as_dict() | {"rate_limit": self.rate_limit}


class App(models.Model):
    name = models.CharField(max_length=names.MAX_LENGTH, primary_key=True)
    definition = models.ForeignKey(Definition, models.PROTECT, related_name="+")
    archived = models.BooleanField(default=False)
    # While later versions have changed only the rate limit, the id of the definition whose processes are kept.
    process_version = models.BigIntegerField(null=True)
    # Not in the spec, so that an edit reaches the jobs that wait.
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
