"""How scopes add up to the policy in force."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from controlplane.core import names
from controlplane.core.keys import KEYS
from controlplane.core.units import say_count, say_duration

GLOBAL = "global"


@dataclass(frozen=True, slots=True)
class Layer:
    """What one scope sets and locks."""

    scope: str
    values: Mapping[str, Any] = field(default_factory=dict)
    locked: Collection[str] = ()


@dataclass(frozen=True, slots=True)
class Policy:
    values: Mapping[str, Any]
    sources: Mapping[str, str]
    locks: Mapping[str, str]

    def __getitem__(self, key: str) -> Any:
        return self.values[key]

    def under(self, layer: Layer) -> "Policy":
        """This policy with one more, later scope applied."""
        if not layer.values and not layer.locked:
            return self
        heard = {key: value for key, value in layer.values.items() if key in KEYS and key not in self.locks}
        return Policy(
            {**self.values, **heard},
            {**self.sources, **dict.fromkeys(heard, layer.scope)},
            {**dict.fromkeys(layer.locked, layer.scope), **self.locks},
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


def warnings(policy: Policy, own: Layer) -> list[str]:
    """Settings that cancel each other. `own` is the last scope that went into `policy`."""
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
            f"retry.reput_queues names {say_count(len(queues), 'queue')} but retry.reput is {reputs}, "
            f"so no task reaches {queues[reputs]} that way."
        )
    if policy["backoff.max"] is not None and policy["backoff.base"] > policy["backoff.max"]:
        found.append(
            f"backoff.base ({say_duration(policy['backoff.base'])}) is above backoff.max, "
            f"so no wait is longer than {say_duration(policy['backoff.max'])}."
        )
    if "backoff.factor" in own.values and policy["backoff.curve"] != "exponential":
        found.append(f"backoff.factor has no effect on a {policy['backoff.curve']} curve.")
    if not policy["scheduling_backoff.enabled"] and "scheduling_backoff.enabled" not in own.values:
        found += [
            f"{key} has no effect while scheduling_backoff.enabled is off."
            for key in own.values
            if key.startswith("scheduling_backoff.")
        ]
    return found
