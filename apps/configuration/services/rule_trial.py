"""Tries one rule, which need not be saved, on a scope's latest failures."""

from dataclasses import dataclass
from typing import Any

from apps.configuration.queries import visible_in_scope
from apps.configuration.services.policies import ScopePolicy
from apps.jobs.models import Attempt, Job
from apps.jobs.queries.evidence import Evidence
from controlplane.core.failures import causes
from controlplane.core.failures.rulings import ruling_on
from controlplane.core.parsing import patterns
from controlplane.core.parsing.errors import FieldError, Invalid
from controlplane.core.policy import rules
from controlplane.core.policy.keys import RULES
from controlplane.core.policy.resolution import Layer

_TRIED = 20
_JOBS_SEARCHED = 5000


@dataclass(frozen=True, slots=True)
class Case:
    attempt: Attempt
    matches: bool
    line: str  # the one that the pattern finds, or else the one that looks like the error


@dataclass(frozen=True, slots=True)
class Trial:
    cases: list[Case]
    matched: int
    missed_by_case: int  # those that would match if case were ignored


def try_rule(standing: ScopePolicy, given: dict[str, Any]) -> Trial:
    """Only its conditions count."""
    conditions = {field: value for field, value in given.items() if field in rules.CONDITIONS}
    try:
        [rule] = rules.read_rules([conditions | {"action": "fail"}])
    except Invalid as invalid:
        raise Invalid(
            *(FieldError(error.field.removeprefix("0."), error.message) for error in invalid.errors)
        ) from None
    attempts = _latest_failures(standing)
    reading_output = standing.inherited.under(Layer(standing.scope.name, {RULES: [{"output": "."}]}))
    evidence = Evidence((attempt, reading_output) for attempt in attempts)
    failures = [evidence.ending(attempt) for attempt in attempts]
    cases = [_case(rule, attempt, failure) for attempt, failure in zip(attempts, failures, strict=True)]
    loose = rule | {"output": patterns.IGNORE_CASE + rule["output"]} if "output" in rule else rule
    matched = sum(case.matches for case in cases)
    return Trial(cases, matched, sum(bool(rules.first_match([loose], failure)) for failure in failures) - matched)


def _latest_failures(standing: ScopePolicy) -> list[Attempt]:
    jobs = Job.objects.filter(visible_in_scope(standing.scope.name, standing.actor.access())).order_by("-id")
    failed = Attempt.objects.filter(job__in=jobs.values("id")[:_JOBS_SEARCHED], decision__isnull=False)
    return list(failed.order_by("-id")[:_TRIED])


def _case(rule: rules.Rule, attempt: Attempt, failure: rules.Failure) -> Case:
    ruling = ruling_on(failure, [rule])
    last = causes.error_line(attempt.outcome, attempt.detail, *failure.output or (b"", b""))
    if ruling and ruling.name:
        return Case(attempt, True, ruling.line or last)
    return Case(attempt, False, last)
