"""Reading a cron expression: what is refused, and what is kept with a warning."""

import math
import re
from collections.abc import Mapping

from cronsim import CronSimError

from controlplane.core.cron.fields import CYCLES, DAY, HOUR, MONTH, WEEKDAY, Step, plain_fields, steps, typed_fields
from controlplane.core.cron.times import ANY_TIME, after, in_words
from controlplane.core.parsing import values
from controlplane.core.parsing.errors import BadValue, quote, suggest

_NICKNAMES = {
    "@minutely": "* * * * *",
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_NOT_BY_THE_CLOCK = {
    "@reboot": "A schedule follows the clock, not a machine's start. To keep a program running, submit a service.",
    "@every": 'A schedule names times, not an interval. Give such as "*/15 * * * *" or "0 */2 * * *".',
}
_YEARS = re.compile(r"\*(/[0-9]+)?|[0-9]{4}[-,/0-9]*")
_MOST_SUGGESTED = 3
_ALLOWED = {field.msg(): f"it takes {cycle.values[0]} to {cycle.values[-1]}" for field, cycle in CYCLES.items()} | {
    DAY.msg(): "it takes L, or a day from 1 to 31 that the month has",
    MONTH.msg(): "it takes 1 to 12, or JAN to DEC",
    WEEKDAY.msg(): "it takes 0 to 7, or SUN to SAT",
}


def read_cron(value: object) -> str:
    text = " ".join(values.text(value).split()).replace(", ", ",").replace("\N{EN DASH}", "-")
    cron = _NICKNAMES.get(text.lower(), text)
    if problem := _problem(cron):
        raise BadValue(f"{quote(value)} is no cron expression. {_advice(cron, problem)}")
    for step in steps(typed_fields(cron)):
        if step.is_too_long:
            raise BadValue(f"{quote(value)} cannot do what it says. {_too_long(cron, step)}")
    return cron


def warnings(cron: str) -> list[str]:
    """Where a valid expression may not do what its author expects."""
    typed, plain = typed_fields(cron), plain_fields(cron)
    found = [doubt for step in steps(typed) if (doubt := _doubt(cron, step))]
    if (theirs := _without_year(cron)) and not any(step.is_too_long for step in steps(typed_fields(theirs))):
        found.append(
            f'Six fields begin with seconds here, so this means "{in_words(cron)}". In Nomad they end with the year; '
            f'for "{in_words(theirs)}", give "{theirs}".'
        )
    if not plain[DAY].startswith("*") and not plain[WEEKDAY].startswith("*"):
        found.append(
            "It is due when either the day of the month or the weekday matches; Celery's crontab needs both. "
            "For a day such as the first Monday, give * for the day and MON#1 for the weekday."
        )
    if len(cron.split()) == 6 and typed[DAY] == "?" and re.search("(^|[-,])[0-9]", typed[WEEKDAY]):
        found.append("Weekday 1 is Monday here, and Sunday in Quartz. Names such as MON-FRI mean the same in both.")
    return [f"cron: {warning}" for warning in found]


def _problem(cron: str) -> str:
    if len(cron) > 200:
        return "It is longer than 200 characters."
    if (count := len(cron.split())) not in (5, 6):
        return f"It has {count} field{'s' * (count != 1)}."
    try:
        return "" if after(cron, "UTC", ANY_TIME) else "It never comes due."
    except CronSimError as error:
        return f"{error}: {_ALLOWED[str(error)]}." if str(error) in _ALLOWED else f"{error}."


def _advice(cron: str, problem: str) -> str:
    start = cron.partition(" ")[0].lower()
    if start.startswith("@"):
        return _NOT_BY_THE_CLOCK.get(start) or f"Give five fields, or a nickname alone.{suggest(start, _NICKNAMES)}"
    if start.startswith(("tz=", "cron_tz=")):
        return "Give the zone in timezone, and only the fields here."
    if shorter := _without_year(cron):
        return f'There is no field for the year, and six fields begin with seconds. For every year, give "{shorter}".'
    return f'{problem} Give minute, hour, day, month and weekday, as in "30 2 * * *".'


def _without_year(cron: str) -> str:
    """The rest of the expression, if its last field could be the year that Nomad, Quartz and AWS take."""
    rest, _, last = cron.rpartition(" ")
    return rest if len(cron) <= 200 and _YEARS.fullmatch(last) and not _problem(rest) else ""


def _doubt(cron: str, step: Step) -> str:
    unit, period, _ = CYCLES[step.field]
    if step.is_too_long:
        return _too_long(cron, step)
    if step.is_uneven:
        cause = f"starts again each {period}, so its times are not always {step.size} {unit}s apart"
    elif not step.is_open and step.size > 1 and len(step.values) == 1:
        cause = "has a step that is longer than its range"
    else:
        return ""
    return f"{step.term} {cause}. It is the same as {','.join(map(str, step.values))}."


def _too_long(cron: str, step: Step) -> str:
    unit, period, _ = CYCLES[step.field]
    once = typed_fields(cron)[step.field].replace(step.term, str(step.first))
    cause = (
        f"A step starts again each {period}, so {step.term} means once each {period}, not every {step.size} {unit}s. "
        f'For that, give "{_with(cron, {step.field: once})}".'
    )
    if parts := _in_parts(cron, step):
        schedules = f"{len(parts)} schedules, " if parts[1:] else ""
        return f"{cause} For every {step.size} {unit}s, give {schedules}{' and '.join(map(quote, parts))}."
    if step.field == HOUR and 48 <= step.size <= 15 * 24 and typed_fields(cron)[DAY] == "*":
        days = step.size // 24
        by_days = _with(cron, {HOUR: once, DAY: f"*/{days}"})
        return f'{cause} For every {days} days within a month, give "{by_days}".'
    return cause


def _in_parts(cron: str, step: Step) -> list[str]:
    """Expressions that between them do what a long step says, if a few can."""
    fields, larger = typed_fields(cron), list(CYCLES)[min(step.field + 1, MONTH)]
    if larger > HOUR or fields[larger] != "*" or fields[step.field] != step.term or not step.is_open:
        return []
    last, span = CYCLES[larger].values[-1], math.lcm(step.size, 60)
    if (last + 1) * 60 % step.size or span // step.size > _MOST_SUGGESTED:
        return []
    starts = (divmod(at, 60) for at in range(step.first, span, step.size))
    return [
        _with(cron, {step.field: str(small), larger: f"{f'{large}-{last}' if large else '*'}/{span // 60}"})
        for large, small in starts
    ]


def _with(cron: str, changed: Mapping[int, str]) -> str:
    fields = [changed.get(position, text) for position, text in enumerate(typed_fields(cron))]
    return " ".join(fields[-len(cron.split()) :])
