"""The policies in force, read once for each queue and app."""

from collections.abc import Sequence

from apps.common.rows import named
from apps.jobs.models import Job
from apps.policies import models
from controlplane.core.commands import placeholders
from controlplane.core.policy import unit_warnings
from controlplane.core.policy.resolution import Layer, Policy, resolve, scopes_for, warnings


class PolicyBook:
    """It never sees a later edit; make a new one for that."""

    def __init__(self, proposed: Layer | None = None) -> None:
        """`proposed` stands in for what its scope has saved."""
        self._proposed = {proposed.scope: proposed} if proposed else {}
        self._inherited: dict[tuple[str, str], Policy] = {}
        self._warnings: dict[tuple[str, str], list[str]] = {}  # for jobs with no policy of their own
        self._revisions: dict[str, int] = {}

    def resolve(self, scopes: Sequence[str]) -> Policy:
        rows = {row.scope: row for row in named(models.Policy, "scope", scopes)}
        self._revisions = {scope: row.revision for scope, row in rows.items()} | self._revisions
        layers = {scope: row.layer for scope, row in rows.items()} | self._proposed
        return resolve(layers[scope] for scope in scopes if scope in layers)

    def is_stale(self) -> bool:
        return {row.scope: row.revision for row in named(models.Policy, "scope", self._revisions)} != self._revisions

    def inherited(self, queue: str, app: str) -> Policy:
        if (queue, app) not in self._inherited:
            self._inherited[queue, app] = self.resolve(scopes_for(queue, app))
        return self._inherited[queue, app]

    def for_job(self, job: Job, queue: str = "") -> Policy:
        """By default under the job's first queue, whose policy it keeps after a re-put."""
        inherited = self.inherited(queue or job.queue, job.app_id)
        if job.policy == {} and not self._proposed:
            return inherited
        own = _own_layer(job)
        return inherited.under(self._proposed.get(own.scope, own))

    def warnings(self, job: Job) -> list[str]:
        unfilled = placeholders.unfilled_in_job(job.name, job.tags, job.params)
        return [*unit_warnings.of_needs(job.requires, job.driver), *unfilled, *self._policy_warnings(job)]

    def _policy_warnings(self, job: Job) -> list[str]:
        if job.policy or self._proposed:
            return warnings(self.for_job(job), _own_layer(job))
        if (key := (job.queue, job.app_id)) not in self._warnings:
            self._warnings[key] = warnings(self.inherited(*key), _own_layer(job))
        return self._warnings[key]


def _own_layer(job: Job) -> Layer:
    return Layer(f"job:{job.pk}", job.policy)
