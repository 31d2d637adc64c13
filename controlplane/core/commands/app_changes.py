"""What differs between two versions of an app."""

import json
import shlex
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from controlplane.core.parsing.units import write_size
from controlplane.core.parsing.values import same

_BY_NAME = ("parameters", "env", "requires", "requires.labels")  # compared entry by entry


class Change(NamedTuple):
    """None stands for a field that is not set."""

    field: str
    before: Any
    after: Any

    @property
    def lines(self) -> list[tuple[str, str]]:
        """As in a diff: a sign, and the field with its value."""
        sides = (("-", self.before), ("+", self.after))
        return [(sign, f"{self.field}: {self._format(value)}") for sign, value in sides if value is not None]

    def _format(self, value: Any) -> str:
        if self.field == "command":
            return shlex.join(value)
        if self.field == "requires.memory":
            return str(write_size(value))
        is_plain = isinstance(value, str) and value.isprintable() and value == value.strip() != ""
        return value if is_plain else json.dumps(value, ensure_ascii=False)


def differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[Change]:
    old, new = ({name: value or None for name, value in side.items()} for side in (before, after))
    return list(_within(old, new))


def _within(before: Mapping[str, Any], after: Mapping[str, Any], prefix: str = "") -> Iterator[Change]:
    for name in {**after, **before}:
        field, old, new = prefix + name, before.get(name), after.get(name)
        if field in _BY_NAME:
            yield from _within(old or {}, new or {}, f"{field}.")
        elif not same(old, new):
            yield Change(field, old, new)
