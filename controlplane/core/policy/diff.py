from collections.abc import Mapping
from typing import Any

from controlplane.core.policy.keys import KEYS, RULES, OnEdit
from controlplane.core.policy.rule_words import in_words
from controlplane.core.policy.rules import Rule, title


def changed_keys(before: Mapping[str, Any], after: Mapping[str, Any]) -> set[str]:
    old, new = before["values"], after["values"]
    revalued = {key for key in old | new if key not in old or key not in new or old[key] != new[key]}
    return revalued | (set(before["locked"]) ^ set(after["locked"]))


def effects_of(keys: set[str]) -> set[OnEdit]:
    """What an edit of these keys sets off. Failing jobs are few, so they go first even when all are judged."""
    effects = {KEYS[name].on_edit for name in keys if name in KEYS}
    return effects | {OnEdit.JUDGE_FAILING_JOBS} if OnEdit.JUDGE_ALL_JOBS in effects else effects


def describe(before: Mapping[str, Any], after: Mapping[str, Any], rules_as_json: bool = False) -> list[str]:
    """One line for each difference between two {values, locked}."""
    lines = []
    for name, key in KEYS.items():
        old, new = (
            key.kind.write(side["values"][name]) if name in side["values"] else "inherited" for side in (before, after)
        )
        if name == RULES and not rules_as_json:
            lines += _of_rules(before["values"].get(name, []), after["values"].get(name, []))
        elif old != new:
            lines.append(f"{name}: {old} → {new}")
        if (name in before["locked"]) != (name in after["locked"]):
            lines.append(f"{name}: {'locked' if name in after['locked'] else 'unlocked'}")
    return lines


def _of_rules(old: list[Rule], new: list[Rule]) -> list[str]:
    lines = [f"Rule removed: {in_words(rule)}" for rule in old if rule not in new]
    lines += [f"Rule {n} added: {in_words(rule)}" for n, rule in enumerate(new, 1) if rule not in old]
    if [rule for rule in old if rule in new] != [rule for rule in new if rule in old]:
        lines.append(f"Rules put in the order: {'; '.join(map(title, new))}")
    return lines
