"""The policies in force, read once for each queue and app."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Protocol

from django.db.models import Q

from apps.policies import models
from controlplane.core.policy.resolution import Layer, Policy, resolve, scopes_for, warnings
from controlplane.core.scheduling.sandboxes import NETWORK, REQUIRED, SandboxRules


class HasPolicy(Protocol):
    """What decides a job's policy."""

    @property
    def pk(self) -> Any: ...
    @property
    def queue(self) -> str: ...
    @property
    def app_id(self) -> str: ...
    @property
    def policy(self) -> Any: ...


class PolicyResolver:
    """Works out the policy in force for a queue, app or job. It caches, so make a new one to see a later edit."""

    def __init__(self, proposed: Layer | None = None) -> None:
        """`proposed` stands in for what its scope has saved."""
        self._proposed = {proposed.scope: proposed} if proposed else {}
        self._inherited: dict[tuple[str, str], Policy] = {}
        self._warnings: dict[tuple[str, str], list[str]] = {}  # for jobs with no policy of their own
        self._revisions: dict[str, int] = {}

    def resolve(self, scopes: Sequence[str]) -> Policy:
        rows = {row.scope: row for row in models.Policy.objects.filter(scope__in=scopes)}
        self._revisions = {scope: row.revision for scope, row in rows.items()} | self._revisions
        layers = {scope: row.layer for scope, row in rows.items()} | self._proposed
        return resolve(layers[scope] for scope in scopes if scope in layers)

    @cached_property
    def sandbox_rules(self) -> SandboxRules:
        has_a_say = Q(values__has_any_keys=[REQUIRED, NETWORK]) | Q(locked__icontains='"sandbox.')
        return SandboxRules({row.scope: row.layer for row in models.Policy.objects.filter(has_a_say)})

    def is_stale(self) -> bool:
        stored = models.Policy.objects.filter(scope__in=self._revisions).values_list("scope", "revision")
        return dict(stored) != self._revisions

    def inherited(self, queue: str, app: str) -> Policy:
        if (queue, app) not in self._inherited:
            self._inherited[queue, app] = self.resolve(scopes_for(queue, app))
        return self._inherited[queue, app]

    def for_job(self, job: HasPolicy, queue: str = "") -> Policy:
        """By default under the job's first queue, whose policy it keeps after a re-put."""
        inherited = self.inherited(queue or job.queue, job.app_id)
        if job.policy == {} and not self._proposed:
            return inherited
        own = _own_layer(job)
        return inherited.under(self._proposed.get(own.scope, own))

    def warnings(self, job: HasPolicy) -> list[str]:
        if job.policy or self._proposed:
            return warnings(self.for_job(job), _own_layer(job))
        if (key := (job.queue, job.app_id)) not in self._warnings:
            self._warnings[key] = warnings(self.inherited(*key), _own_layer(job))
        return self._warnings[key]


def _own_layer(job: HasPolicy) -> Layer:
    return Layer(f"job:{job.pk}", job.policy)
