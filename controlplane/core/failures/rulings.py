"""Who has a say on a failure before the budgets do: a rule, or else the code that raised it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from controlplane.core.failures.terminal import line_at
from controlplane.core.policy import rules
from controlplane.core.policy.keys import RULES
from controlplane.core.policy.resolution import Policy
from controlplane.core.policy.rules import Failure, Rule

_REQUESTS = {
    "retry": ({"action": "retry_free"}, "The code asked for a retry."),
    "fail": ({"action": "fail"}, "The code asked for no retry."),
}


class Ruling(NamedTuple):
    rule: Rule  # the code's request takes this form too
    sentence: str
    name: str | None = None  # none if the code decides
    after: float | None = None  # a wait in place of the backoff
    line: str = ""  # of the output, which the rule's pattern matched

    @property
    def used(self) -> dict[str, Any]:
        """The policy's values that it rests on."""
        return {RULES: [self.rule]} if self.name else {}

    def backoff_policy(self, policy: Policy) -> Policy:
        if "delay" not in self.rule:
            return policy
        return Policy({**policy.values, "backoff.base": self.rule["delay"]}, policy.sources, policy.locks)


def ruling_on(failure: Failure, candidates: Iterable[Rule]) -> Ruling | None:
    """None also for a Celery task's own retry that no rule matches, since that is bound by no budget."""
    if rule := rules.first_match(candidates, failure):
        name, overriding = rules.title(rule), ", and overrides the code" if failure.request else ""
        return Ruling(rule, f'Rule "{name}" matched{overriding}.', name, line=_matched_line(rule, failure))
    if failure.raised and failure.request in _REQUESTS:
        return Ruling(*_REQUESTS[failure.request], after=failure.raised.after)
    return None


def _matched_line(rule: Rule, failure: Failure) -> str:
    found = rules.find_output(rule, failure) if "output" in rule else None
    return line_at(*found) if found else ""
