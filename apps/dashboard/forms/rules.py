"""Rules as rows of text fields. The form itself holds them as JSON, which is also what the admin site shows."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from apps.dashboard.forms.fields import Row, rows_of
from apps.dashboard.forms.merge import merge_order
from controlplane.core.parsing import units
from controlplane.core.parsing.patterns import IGNORE_CASE
from controlplane.core.policy import rules


def sent_rows(data: Any) -> list[Row]:
    return rows_of(data, "rule", rules.FIELDS, ["ignore_case"])


def to_rows(text: object) -> list[Row]:
    with suppress(ValueError, TypeError, AttributeError, RecursionError):
        return list(map(_as_row, json.loads(str(text))))
    return []


def _as_row(rule: Mapping[str, Any]) -> Row:
    row = {field: _typed(field, rule.get(field, "")) for field in rules.FIELDS}
    pattern = row["output"].removeprefix(IGNORE_CASE) or row["output"]
    # With no pattern yet, the box is ticked, as in a new row.
    return row | {"output": pattern, "ignore_case": "on" if pattern != row["output"] or not pattern else ""}


def _typed(field: str, value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    if field == "delay" and not isinstance(value, str):
        with suppress(ArithmeticError, TypeError, ValueError):  # the service refuses it
            return units.write_duration(value)
    return str(value).replace("\n", r"\n").replace("\r", r"\r")  # a field has one line; a pattern reads these the same


def as_rule(row: Row) -> Row:
    rule = {field: row[field] for field in rules.FIELDS if row[field].strip()}
    if row["ignore_case"] and "output" in rule:
        rule["output"] = IGNORE_CASE + rule["output"].removeprefix(IGNORE_CASE)
    return rule


def from_rows(rows: Iterable[Row], stored: Iterable[rules.Rule] = ()) -> str:
    """A row that was left alone gives its stored rule exactly."""
    exact = {_identity(_as_row(rule)): rule for rule in stored}
    listed = [rule for row in rows if (rule := exact.get(_identity(row)) or as_rule(row))]
    return json.dumps(listed) if listed else ""


def _identity(row: Row) -> tuple[str, ...]:
    return *(row[field] for field in rules.FIELDS), row["output"] and row["ignore_case"]


def is_readable(text: str | None) -> bool:
    """Whether rows can hold all of it. They have no place for a mistyped field."""
    if not to_rows(text):
        return (text or "").strip() in ("", "[]")
    return all(field in rules.FIELDS for rule in json.loads(str(text)) for field in rule)


def are_same(one: object, other: object) -> bool:
    return list(map(_identity, to_rows(one))) == list(map(_identity, to_rows(other)))


def merged(shown: str, mine: str, theirs: str) -> str:
    """Each is JSON. If both have changed one rule, both versions stay, with mine first."""
    if not is_readable(mine):
        return mine  # refused as it was typed
    sides = [
        {_identity(_as_row(rule)): rule for rule in json.loads(text.strip() or "[]")} for text in (shown, mine, theirs)
    ]
    every = sides[0] | sides[1] | sides[2]
    listed = [every[each] for each in merge_order(*map(list, sides))]
    return json.dumps(listed) if listed else ""
