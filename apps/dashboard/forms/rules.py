"""Rules as rows of text fields. The form itself holds them as JSON, which is also what the admin site shows."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from controlplane.core.parsing import units
from controlplane.core.policy import rules


def to_rows(text: object) -> list[dict[str, str]]:
    with suppress(ValueError, TypeError, AttributeError):
        return [{field: _typed(field, rule.get(field, "")) for field in rules.FIELDS} for rule in json.loads(str(text))]
    return []


def _typed(field: str, value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    if field == "delay" and not isinstance(value, str):
        return units.write_duration(value)
    return str(value).replace("\n", r"\n").replace("\r", r"\r")  # a field has one line; a pattern reads these the same


def from_rows(rows: Iterable[Mapping[str, str]]) -> str:
    filled = [{field: text for field, text in row.items() if text.strip()} for row in rows]
    return json.dumps(listed) if (listed := [rule for rule in filled if rule]) else ""
