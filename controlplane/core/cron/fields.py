"""The fields of a cron expression, and the spellings that cronsim lacks."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from cronsim.cronsim import Field

SECOND, MINUTE, HOUR, DAY, MONTH, WEEKDAY = Field


class Cycle(NamedTuple):
    """The values that a field runs through before it starts again."""

    unit: str
    period: str
    values: range


CYCLES = {
    SECOND: Cycle("second", "minute", range(60)),
    MINUTE: Cycle("minute", "hour", range(60)),
    HOUR: Cycle("hour", "day", range(24)),
    DAY: Cycle("day", "month", range(1, 32)),
    MONTH: Cycle("month", "year", range(1, 13)),
    WEEKDAY: Cycle("weekday", "week", range(7)),
}
_RANGE = re.compile(r"(\w+)-(\w+)(?:/(0*[1-9][0-9]*))?")
_NAMES = {
    MONTH: "JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER",
    WEEKDAY: "SUNDAY MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY",
}
_LAST_OF_MONTH = re.compile(r"([A-Z]{3}|[0-9])#?L")
_STEP = re.compile(r"(\*|[0-9]+|[A-Z]{3})(?:-(\w+))?/([0-9]+)")


class Step(NamedTuple):
    field: Field
    term: str
    size: int
    first: int
    is_open: bool  # it runs to the end of its cycle

    @property
    def values(self) -> list[int]:
        return sorted(value for value in self.field.parse(_plain(self.field, self.term)) if isinstance(value, int))

    @property
    def is_too_long(self) -> bool:
        return self.size > len(CYCLES[self.field].values)

    @property
    def is_uneven(self) -> bool:
        lengths = (30, 31) if self.field == DAY else (len(CYCLES[self.field].values),)
        return self.is_open and any(length % self.size for length in lengths)


def typed_fields(cron: str) -> list[str]:
    """Six, with seconds first, and names of three letters."""
    fields = cron.upper().split()
    fields = ["0", *fields] if len(fields) == 5 else fields
    for field, names in _NAMES.items():
        fields[field] = _shortened(fields[field], names.split())
    return fields


def _shortened(text: str, names: list[str]) -> str:
    return re.sub("[A-Z]{4,}", lambda word: word[0][:3] if any(n.startswith(word[0]) for n in names) else word[0], text)


def plain_fields(cron: str) -> list[str]:
    """Six that cronsim reads: with * for ?, 5L for FRI#L, and no range that wraps around."""
    return [
        "*" if text == "?" and field in (DAY, WEEKDAY) else ",".join(_plain(field, t) for t in text.split(","))
        for field, text in zip(Field, typed_fields(cron), strict=True)
    ]


def _plain(field: Field, term: str) -> str:
    if field == WEEKDAY and (match := _LAST_OF_MONTH.fullmatch(term)):
        return f"{field.int(match[1])}L"
    if not (match := _RANGE.fullmatch(term)):
        return term
    first, last, step = field.int(match[1]), field.int(match[2]), int(match[3] or 1)
    cycle = CYCLES[field].values
    if first <= last or (field == DAY and step > 1):  # months differ in length, so cronsim is left to refuse that
        return term
    if step == 1 and field not in (MONTH, WEEKDAY):
        return f"{first}-{cycle[-1]},{cycle[0]}-{last}"
    return ",".join(map(str, [*range(first, cycle.stop), *range(cycle.start, last + 1)][::step]))


def steps(fields: Sequence[str]) -> list[Step]:
    found = []
    for field, text in zip(Field, fields, strict=True):
        # "*/100,1-7" is cron's idiom for needing both day fields to match, and its step is not meant.
        if field in (DAY, WEEKDAY) and text.startswith("*") and "," in text:
            continue
        cycle = CYCLES[field].values
        for match in filter(None, map(_STEP.fullmatch, text.split(","))):
            first = cycle[0] if match[1] == "*" else field.int(match[1])
            is_open = not match[2] or (first == cycle[0] and field.int(match[2]) >= cycle[-1])
            found.append(Step(field, match[0], int(match[3]), first, is_open))
    return found
