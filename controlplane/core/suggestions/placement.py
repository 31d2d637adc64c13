"""On which scope a piece of advice should be followed, if on any."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from controlplane.core.failures.retry import Action, Budgets, decide
from controlplane.core.parsing import names
from controlplane.core.policy import rules
from controlplane.core.policy.keys import RULES
from controlplane.core.policy.resolution import Layer, Policy, resolve, scopes_for
from controlplane.core.suggestions.advice import Advice, Kind
from controlplane.core.suggestions.findings import Findings
from controlplane.core.suggestions.timeouts import HEADROOM

Layers = Mapping[str, Layer]  # by scope


class Workload(NamedTuple):
    queue: str
    app: str

    def policy(self, layers: Layers, own: Layer) -> Policy:
        """`own` is the policy that its jobs bring with them."""
        return resolve([*(layers[scope] for scope in scopes_for(*self) if scope in layers), own])


def candidates(workload: Workload, everyone: Collection[Workload]) -> list[tuple[str, list[Workload]]]:
    """Its app's scope and its queue's, each with the others that it reaches. One that reaches none comes first."""
    others = sorted(other for other in everyone if other != workload)
    reach = {
        f"app:{workload.app}": [other for other in others if other.app == workload.app],
        f"queue:{workload.queue}": [other for other in others if names.within(other.queue, workload.queue)],
    }
    return sorted(reach.items(), key=lambda entry: bool(entry[1]))


def followed(advice: Advice, scope: str, layers: Layers) -> Layers:
    layer = layers.get(scope, Layer(scope))
    rule = {RULES: [advice.rule, *layer.values.get(RULES, ())]} if advice.rule else {}
    return {**layers, scope: Layer(scope, {**layer.values, **advice.values, **rule}, layer.locked)}


def takes_effect(advice: Advice, before: Policy, after: Policy) -> bool:
    """No, if the policy does it already, or if a lock, a narrower scope or an earlier rule would overrule it."""
    if advice.failure:
        was, will_be = (decide(advice.failure, Budgets(), policy, 0).action for policy in (before, after))
        return was not in (Action.FAIL, Action.FAIL_JOB, Action.SUCCEED) and will_be == Action.FAIL
    return all(before[key] != value == after[key] for key, value in advice.values.items())


def may_harm(advice: Advice, other: Findings, before: Policy, after: Policy) -> bool:
    """Whether following it would go against another workload's history, or take from what its policy gives it."""
    if advice.rule:
        wider = {name: value for name, value in advice.rule.items() if name != "output"}
        return any(failure is None or rules.first_match([wider], failure) for failure in other.cured)
    ((key, value),) = advice.values.items()
    if after[key] == before[key]:
        return False
    if advice.kind == Kind.SET_TIMEOUT:
        is_looser = before[key] is not None and before[key] < value
        return bool(is_looser or other.has_services or HEADROOM * other.longest_needed > value)
    if advice.kind == Kind.NO_LOCAL_RETRIES:
        return other.has_local_cures or not after["retry.reput"]
    # Jobs that are never retried may not be safe to run twice.
    return bool(value < before[key] or (advice.kind == Kind.ONE_MORE_RETRY and not before[key]))
