from collections.abc import Mapping
from typing import Any

from controlplane.core.keys import KEYS


def describe(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """One line for each difference between two {values, locked}."""
    lines = []
    for name, key in KEYS.items():
        old, new = (
            key.kind.write(side["values"][name]) if name in side["values"] else "inherited" for side in (before, after)
        )
        if old != new:
            lines.append(f"{name}: {old} → {new}")
        if (name in before["locked"]) != (name in after["locked"]):
            lines.append(f"{name}: {'locked' if name in after['locked'] else 'unlocked'}")
    return lines
