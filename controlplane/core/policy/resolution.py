"""How scopes add up to the policy in force."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from controlplane.core.outcomes import CELERY_RETRY
from controlplane.core.parsing import names
from controlplane.core.parsing.units import format_count, format_duration
from controlplane.core.policy import exception_names, rules, unit_warnings
from controlplane.core.policy.keys import KEYS, RULES

GLOBAL = "global"


@dataclass(frozen=True, slots=True)
class Layer:
    """What one scope sets and locks."""

    scope: str
    values: Mapping[str, Any] = field(default_factory=dict)
    locked: Collection[str] = ()


@dataclass(frozen=True, slots=True)
class Policy:
    """The value in force for every key, with the scope that set it and the one that locks it."""

    values: Mapping[str, Any]
    sources: Mapping[str, str]
    locks: Mapping[str, str]
    locked_rules: int = 0  # how many of the rules stay first

    def __getitem__(self, key: str) -> Any:
        return self.values[key]

    def under(self, layer: Layer) -> "Policy":
        """This policy with one more, later scope applied."""
        if not layer.values and not layer.locked:
            return self
        heard = {key: value for key, value in layer.values.items() if key in KEYS and key not in self.locks}
        locks = {key: layer.scope for key in layer.locked if key != RULES}
        own, earlier, split = layer.values.get(RULES, []), self[RULES], self.locked_rules
        return Policy(
            {**self.values, **heard, RULES: [*earlier[:split], *own, *earlier[split:]]},
            {**self.sources, **dict.fromkeys(heard, layer.scope)},
            {**locks, **self.locks},
            split + len(own) * (RULES in layer.locked),
        )


DEFAULTS = Policy({name: key.default for name, key in KEYS.items()}, dict.fromkeys(KEYS, "default"), {})


def resolve(layers: Iterable[Layer]) -> Policy:
    policy = DEFAULTS
    for layer in layers:
        policy = policy.under(layer)
    return policy


def scopes_for(queue: str, app: str = "") -> list[str]:
    """The scopes that have a say before a job's own, in order."""
    return [GLOBAL, *(f"queue:{name}" for name in names.lineage(queue)), *([f"app:{app}"] if app else [])]


def usable_reputs(policy: Policy) -> int:
    return 0 if policy["retry.local"] and policy["retry.combine"] == "local_only" else int(policy["retry.reput"])


def most_runs(policy: Policy) -> int:
    return int(policy["retry.local"] + 1) * (usable_reputs(policy) + 1)


def warnings(policy: Policy, own: Layer) -> list[str]:
    """Settings that cancel each other, or whose unit is in doubt. `own` is the last scope that went into `policy`."""
    found = [
        f"{key} is set here but has no effect: {policy.locks[key]} locks it."
        for key in own.values
        if policy.locks.get(key, own.scope) != own.scope
    ]
    reputs, queues = usable_reputs(policy), policy["retry.reput_queues"]
    if reputs != policy["retry.reput"]:
        found.append(
            f"retry.reput ({policy['retry.reput']}) is ignored, because retry.local is set too "
            "and retry.combine is local_only."
        )
    elif len(queues) > reputs:
        found.append(
            f"retry.reput_queues names {format_count(len(queues), 'queue')} but retry.reput is {reputs}, "
            f"so no task reaches {queues[reputs]} that way."
        )
    if policy["backoff.max"] is not None and policy["backoff.base"] > policy["backoff.max"]:
        found.append(
            f"backoff.base ({format_duration(policy['backoff.base'])}) is above backoff.max, "
            f"so no wait is longer than {format_duration(policy['backoff.max'])}."
        )
    if "backoff.factor" in own.values and policy["backoff.curve"] != "exponential":
        found.append(f"backoff.factor has no effect on a {policy['backoff.curve']} curve.")
    for switch in ("scheduling_backoff.enabled", "quarantine.enabled", "breaker.enabled"):
        if not policy[switch] and switch not in own.values:
            idle = [key for key in own.values if key.startswith(switch.removesuffix("enabled"))]
            found += [f"{key} has no effect while {switch} is off." for key in idle]
    return [*unit_warnings.of_policy(own.values), *found, *_rule_warnings(policy, own), *_limit_warnings(policy, own)]


def _rule_warnings(policy: Policy, own: Layer) -> list[str]:
    found = []
    lacking = {
        "retry_local": "" if policy["retry.local"] or policy["retry.reput"] else "retry.local and retry.reput are 0",
        "reput": "" if usable_reputs(policy) else "the policy allows no re-puts",
    }
    catch_all, earlier = "", list[object]()
    for rule in own.values.get(RULES, ()):
        name, conditions = f'Rule "{rules.title(rule)}"', [rule.get(field) for field in rules.CONDITIONS]
        # A rule for every failure passes over losses, and over what the code has decided.
        if catch_all and "lost" not in rule.get("outcomes", ()) and not _names_a_request(rule):
            found.append(f'{name} is never reached: "{catch_all}" comes before it and matches every failure.')
        elif conditions in earlier:
            found.append(f"{name} is never reached: rule {earlier.index(conditions) + 1} has the same conditions.")
        elif why := lacking.get(rule["action"]):
            found.append(f"{name} can retry no task, because {why}.")
        earlier.append(conditions)
        if rule.get("timeout_factor", 1) > 1 and policy["attempt.timeout"] is None:
            found.append(f"{name} has a timeout_factor, but attempt.timeout is not set.")
        if not set(rules.CONDITIONS) & set(rule):
            catch_all = catch_all or rules.title(rule)
    return found


def _names_a_request(rule: rules.Rule) -> bool:
    return exception_names.any_matches(rule.get("exceptions", ()), ("mulligan.Retry", "mulligan.Fail", CELERY_RETRY))


def _limit_warnings(policy: Policy, own: Layer) -> list[str]:
    found = []
    limit, runs = policy["limits.process_failures"], most_runs(policy)
    if limit and limit < runs and {"limits.process_failures", "retry.local", "retry.reput"} & set(own.values):
        found.append(f"limits.process_failures ({limit:,}) ends a job before a task has had its {runs:,} runs.")
    timeout, deadline = policy["attempt.timeout"], policy["limits.deadline"]
    if timeout and deadline and timeout >= deadline and {"attempt.timeout", "limits.deadline"} & set(own.values):
        found.append(f"attempt.timeout is never reached: limits.deadline ({format_duration(deadline)}) comes first.")
    return found
