"""The advice that one reader gets, each piece on the scope where they would follow it."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from hashlib import blake2b
from typing import Any

from apps.accounts.models import Role
from apps.accounts.permissions import Actor
from apps.catalog.models import App
from apps.catalog.permissions import apps_with_role, visible_apps
from apps.jobs.models import Job
from apps.queues.queries import visible_queues
from apps.suggestions.models import Dismissal
from apps.suggestions.queries.examiner import Examined, Examiner
from controlplane.core.parsing import names
from controlplane.core.policy.keys import RULES
from controlplane.core.policy.rules import MAX_RULES
from controlplane.core.suggestions import placement
from controlplane.core.suggestions.advice import Advice, Fact, Kind
from controlplane.core.suggestions.placement import Workload


@dataclass(frozen=True)
class Suggestion:
    advice: Advice
    workload: Workload
    scope: str
    revision: int  # of the scope's policy
    values: Mapping[str, Any]  # to set there; for a rule, with the scope's present rules after it
    also_reaches: list[Workload]
    since: datetime
    is_sampled: bool
    may_edit: bool
    dismissal: Dismissal | None = None
    evidence: tuple[Fact, ...] = ()  # with only the jobs that still exist

    @property
    def topic(self) -> tuple[str, str, int]:
        return self.scope, self.advice.kind, self.advice.cause or 0

    @property
    def comment(self) -> str:
        return f"Suggested for {self.workload.app} in {self.workload.queue}. {self.advice.summary}"

    @property
    def id(self) -> str:
        """It changes with the change, so that it names only what was shown."""
        return blake2b(json.dumps([self.topic, self.revision, self.values]).encode(), digest_size=4).hexdigest()


@dataclass(frozen=True, slots=True)
class Suggestions:
    results: list[Suggestion]
    dismissed: list[Suggestion]
    examined: int  # workloads
    unexamined: int  # for lack of time; asking again goes on with them


def suggestions(actor: Actor, now: datetime, queue: str = "", app: str = "") -> Suggestions:
    """For the jobs of `app`, and of `queue` and the queues below it."""
    examiner, access = Examiner(now), actor.access()
    wanted = [
        workload
        for workload in examiner.volumes.busy
        if access.includes(*workload)
        and app in ("", workload.app)
        and names.within(workload.queue, queue or workload.queue)
    ]
    examiner.renew(wanted)
    examined, placer = examiner.examined(wanted), _Placer(actor, examiner)
    found: dict[tuple[str, str, int], Suggestion] = {}
    for workload, own in examined.items():
        for advice in own.findings.advice:
            if suggestion := placer.place(advice, workload, own):
                found.setdefault(suggestion.topic, suggestion)
    in_order = sorted(found.values(), key=lambda suggestion: list(Kind).index(suggestion.advice.kind))
    complete = _completed(in_order, now) if in_order else []
    shown, dismissed = ([each for each in complete if bool(each.dismissal) == side] for side in (False, True))
    return Suggestions(shown, dismissed, len(examined), len(examiner.put_off))


def _completed(found: list[Suggestion], now: datetime) -> list[Suggestion]:
    dismissals = {(row.scope, row.kind, row.cause): row for row in Dismissal.objects.filter(until__gt=now)}
    named = {job for suggestion in found for fact in suggestion.advice.evidence for job in fact.jobs}
    kept = set(Job.objects.filter(id__in=named, is_being_pruned=False).values_list("id", flat=True))

    def checked(facts: Iterable[Fact]) -> tuple[Fact, ...]:
        return tuple(Fact(fact.text, tuple(job for job in fact.jobs if job in kept)) for fact in facts)

    return [replace(it, evidence=checked(it.advice.evidence), dismissal=dismissals.get(it.topic)) for it in found]


class _Placer:
    def __init__(self, actor: Actor, examiner: Examiner) -> None:
        self._actor, self._examiner = actor, examiner

    def place(self, advice: Advice, workload: Workload, examined: Examined) -> Suggestion | None:
        if workload.app in self._archived:
            return None
        examiner, access = self._examiner, self._actor.access()
        candidates = [
            (scope, others)
            for scope, others in placement.candidates(workload, examiner.volumes.everyone)
            if scope in self._scopes and all(access.includes(*other) for other in others)
        ]
        for scope, others in sorted(candidates, key=lambda candidate: not self._scopes[candidate[0]]):
            followed = placement.followed(advice, scope, examiner.layers)
            own = followed[scope].values
            policies = (workload.policy(layers, examined.own) for layers in (examiner.layers, followed))
            if len(own.get(RULES, ())) > MAX_RULES or not placement.takes_effect(advice, *policies):
                continue
            if advice.kind == Kind.SET_TIMEOUT and any(map(examiner.volumes.has_services, [workload, *others])):
                continue
            if len(reached := examiner.examined(others)) < len(others):
                return None
            if not any(
                placement.may_harm(
                    advice, it.findings, other.policy(examiner.layers, it.own), other.policy(followed, it.own)
                )
                for other, it in reached.items()
            ):
                revision = examiner.policies[scope].revision if scope in examiner.policies else 0
                values = {RULES: own[RULES]} if advice.rule else advice.values
                source = examined.since, examined.is_sampled_for(advice.kind)
                return Suggestion(advice, workload, scope, revision, values, others, *source, self._scopes[scope])
        return None

    @cached_property
    def _scopes(self) -> dict[str, bool]:
        """Those that the reader may open, and whether they may edit each."""
        actor = self._actor
        editable = apps_with_role(actor, Role.OPERATOR)
        apps = {f"app:{name}": name in editable for name in visible_apps(actor).values_list("name", flat=True)}
        queues = () if actor.apps else visible_queues(actor).values_list("name", flat=True)
        return apps | {f"queue:{name}": actor.has(Role.OPERATOR, name) for name in queues}

    @cached_property
    def _archived(self) -> set[str]:
        return set(App.objects.filter(archived=True).values_list("name", flat=True))
