"""Tells what a submitter gave from what the app filled in, so that only the latter follows a new version.

A job stores its params and requires merged with the app's. A value that differs from the app's was given. One that was
given and happens to equal the app's is **pinned**: the job lists its name, such as "params.width".
"""

from collections.abc import Collection
from typing import Any, NamedTuple

from controlplane.core.commands.app_spec import AppSpec
from controlplane.core.parsing.values import same


class Overrides(NamedTuple):
    params: dict[str, Any]
    requires: dict[str, Any]


def pinned_names(spec: AppSpec, given: Overrides, prefix: str = "") -> list[str]:
    if not (given.params or given.requires):
        return []
    inherited = _inherited(spec)
    return [prefix + name for name, value in _flat(given).items() if name in inherited and same(value, inherited[name])]


def overrides_in(spec: AppSpec, merged: Overrides, pinned: Collection[str], prefix: str = "") -> Overrides:
    inherited, found = _inherited(spec), Overrides({}, {})
    for name, value in _flat(merged).items():
        if prefix + name in pinned or name not in inherited or not same(value, inherited[name]):
            part, _, key = name.partition(".")
            within = found.requires.setdefault(part, {}) if part == "labels" else getattr(found, part)
            within[key] = value
    return found


def _inherited(spec: AppSpec) -> dict[str, Any]:
    defaults = {name: declared["default"] for name, declared in spec.parameters.items() if "default" in declared}
    return _flat(Overrides(defaults, spec.requires))


def _flat(values: Overrides) -> dict[str, Any]:
    amounts = {name: value for name, value in values.requires.items() if name != "labels"}
    parts = {"params": values.params, "requires": amounts, "labels": values.requires.get("labels", {})}
    return {f"{part}.{name}": value for part, own in parts.items() for name, value in own.items()}
