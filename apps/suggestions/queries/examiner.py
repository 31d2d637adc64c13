"""Examines workloads for as long as a request can spare, and remembers what it found for the next requests."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from hashlib import md5
from typing import Any, NamedTuple

from django.core.cache.backends.locmem import LocMemCache

from apps.policies.models import Policy
from apps.suggestions.queries.examples import read_examples
from apps.suggestions.queries.sample import read_sample
from apps.suggestions.queries.volumes import Volumes
from controlplane.core.parsing.units import HOUR
from controlplane.core.policy.resolution import Layer
from controlplane.core.suggestions import fail_at_once
from controlplane.core.suggestions.advice import Kind
from controlplane.core.suggestions.findings import Findings, examine
from controlplane.core.suggestions.placement import Workload
from controlplane.core.suggestions.sampling import RUNS_READ

SPARE_TIME = 0.025  # after this, a request begins no further workload
_FRESH_FOR = timedelta(minutes=5)
_FRESH_GROWTH = 0.05

# In each web process. What is no longer fresh still serves until a request has time to renew it.
remembered = LocMemCache("suggestions", {"TIMEOUT": HOUR, "OPTIONS": {"MAX_ENTRIES": 20_000}})


class Examined(NamedTuple):
    findings: Findings
    own: Layer
    policy: Mapping[str, Any]  # the values that were in force
    attempts: int
    at: datetime
    since: datetime  # the oldest attempt in the sample
    task_share: float

    def is_sampled_for(self, kind: Kind) -> bool:
        return self.attempts > RUNS_READ if kind == Kind.SET_TIMEOUT else self.task_share < 1


class Examiner:
    def __init__(self, now: datetime) -> None:
        self.volumes = Volumes(now)
        self.policies = {row.scope: row for row in Policy.objects.exclude(scope__startswith="job:")}
        self.layers = {scope: row.layer for scope, row in self.policies.items()}
        self.put_off: set[Workload] = set()
        self._now = now
        self._known: dict[Workload, Examined | None] = {}
        self._deadline: float | None = None

    def examined(self, workloads: Sequence[Workload]) -> dict[Workload, Examined]:
        """Without those for which there was no time. Those that nothing is known of go first."""
        known = {workload: found for workload in workloads if (found := self._recall(workload))}
        for workload in workloads:
            if workload not in known and self._has_time():
                known[workload] = self._examine(workload)
        self.put_off |= set(workloads) - set(known)
        return {workload: known[workload] for workload in workloads if workload in known}

    def renew(self, workloads: Sequence[Workload]) -> None:
        """The oldest first. It does nothing while some are unknown, since those are the more urgent."""
        known = [(found, workload) for workload in workloads if (found := self._recall(workload))]
        for found, workload in sorted(known, key=lambda pair: pair[0].at) if len(known) == len(workloads) else ():
            has_grown = abs(self.volumes[workload].attempts - found.attempts) > _FRESH_GROWTH * found.attempts
            if (has_grown or abs(self._now - found.at) > _FRESH_FOR) and self._has_time():
                self._examine(workload)

    def _has_time(self) -> bool:
        """Always for one, so that asking again makes progress."""
        if self._deadline is None:
            self._deadline = time.monotonic() + SPARE_TIME
            return True
        return time.monotonic() < self._deadline

    def _recall(self, workload: Workload) -> Examined | None:
        if workload not in self._known:
            found = remembered.get(_key(workload))
            is_valid = found and found.policy == workload.policy(self.layers, found.own).values
            self._known[workload] = found if is_valid else None
        return self._known[workload]

    def _examine(self, workload: Workload) -> Examined:
        history, own, attempts = read_sample(workload, self.volumes)
        policy, tested = workload.policy(self.layers, own), max(1, len(self.volumes.busy))
        examples = read_examples(attempts, fail_at_once.uncured(history, policy, tested), history.cured_causes)
        findings = examine(replace(history, examples=examples), policy, tested)
        since = self._now - timedelta(seconds=history.now - history.period[0])
        count = self.volumes[workload].attempts
        found = Examined(findings, own, dict(policy.values), count, self._now, since, history.task_share)
        remembered.set(_key(workload), found)
        self._known[workload] = found
        return found


def _key(workload: Workload) -> str:
    return md5(f"{workload.queue} {workload.app}".encode(), usedforsecurity=False).hexdigest()
