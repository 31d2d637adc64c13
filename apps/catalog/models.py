from functools import cached_property

import msgspec
from django.db import models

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
    created_at = models.DateTimeField(auto_now_add=True)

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
