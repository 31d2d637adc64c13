"""When a schedule is due. Times go in and come out in UTC."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim

from controlplane.core.cron.fields import CYCLES, DAY, HOUR, MINUTE, SECOND, WEEKDAY, plain_fields, steps
from controlplane.core.parsing import values
from controlplane.core.parsing.errors import BadValue, quote, suggest

GRACE = timedelta(minutes=5)
ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)
_SECOND, _MINUTE = timedelta(seconds=1), timedelta(minutes=1)
_LONGEST_CLOCK_CHANGE = timedelta(hours=3)
_ORDINAL_ENDINGS = {"1th": "1st", "2th": "2nd", "3th": "3rd"}  # cronsim writes "31th"
_OFFSET = re.compile(r"(?:UTC|GMT)? ?([+-])0?([0-9]{1,2})(?::?00)?", re.IGNORECASE)
_ABBREVIATION = re.compile("[A-Z]{3,4}")
_SIGNED_ZONE = re.compile("Etc/GMT([+-])([1-9][0-9]*)")
_WITHOUT_SUMMER_TIME = {"EST": "America/New_York", "MST": "America/Denver"}
_OTHER_SIGN = {"+": "-", "-": "+"}


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones() - {"localtime"}}


def read_zone(value: object) -> str:
    if found := _zones().get((name := values.text(value).strip()).lower()):
        return found
    # For an offset or an abbreviation, the zone with the nearest name is hours away.
    advice = "" if _ABBREVIATION.fullmatch(name) or re.search("[0-9]", name) else suggest(name, _zones().values())
    advice = advice or " Give UTC, or a place such as Europe/Berlin."
    if (offset := _OFFSET.fullmatch(name)) and (fixed := _zones().get(f"etc/gmt{_OTHER_SIGN[offset[1]]}{offset[2]}")):
        advice += f" For that offset all year, give {fixed}, whose sign is reversed."
    raise BadValue(f"{quote(value)} is not a time zone.{advice}")


def zone_warnings(zone: str) -> list[str]:
    if signed := _SIGNED_ZONE.fullmatch(zone):
        sign, hours = signed.groups()
        return [
            f"timezone: {zone} is UTC{_OTHER_SIGN[sign]}{hours}, since these names reverse the sign. "
            f"For UTC{sign}{hours}, give a place, or Etc/GMT{_OTHER_SIGN[sign]}{hours}."
        ]
    if place := _WITHOUT_SUMMER_TIME.get(zone):
        return [f"timezone: {zone} has no summer time. To follow the clocks, give a place such as {place}."]
    return []


def in_words(cron: str) -> str:
    fields = plain_fields(cron)
    for step in steps(fields):
        # Or a stored */90 would read "every 90th minute". With both day fields set, its * says that both must match.
        if step.is_too_long and (step.field not in (DAY, WEEKDAY) or "*" in (fields[DAY], fields[WEEKDAY])):
            fields[step.field] = fields[step.field].replace(step.term, str(step.first))
    parsed = CronSim(" ".join(fields), ANY_TIME)
    if not parsed.day_and and parsed.days.issuperset(CYCLES[DAY].values):  # cronsim would name only the weekdays
        fields[DAY] = fields[WEEKDAY] = "*"
    words = CronSim(" ".join(fields), ANY_TIME).explain()
    return re.sub("(?<=[2-5])[123]th", lambda ending: _ORDINAL_ENDINGS[ending[0]], words)


def format_times(times: Iterable[datetime], zone: str) -> str:
    local = (at.astimezone(ZoneInfo(zone)) for at in times)
    return ", ".join(f"{at:%a %Y-%m-%d %H:%M}{f':{at:%S}' if at.second else ''} {at:%Z}" for at in local)


def times_after(cron: str, zone: str, moment: datetime) -> Iterator[datetime]:
    fields = plain_fields(cron)
    seconds = sorted(CronSim(" ".join(fields), ANY_TIME).seconds)
    for minute in _minutes(fields, ZoneInfo(zone), moment - _MINUTE):
        for second in seconds if minute + _MINUTE > moment else ():
            if (at := minute + second * _SECOND) > moment:
                yield (moment := at)


def _minutes(fields: Sequence[str], zone: ZoneInfo, since: datetime) -> Iterator[datetime]:
    """The due minutes in order, from `since` or a little earlier. Those that the clocks skip may give the same one.

    cronsim gets wall-clock times only. With a zone, it skips or repeats a six-field time when the clocks change, and
    misses times where they change at midnight or by half an hour.
    """
    is_fixed = not fields[MINUTE].startswith("*") and not fields[HOUR].startswith("*")
    offset = min(
        (since + ahead).astimezone(zone).utcoffset() or timedelta() for ahead in (-_MINUTE, _LONGEST_CLOCK_CHANGE)
    )
    repeats: deque[datetime] = deque()
    for wall in CronSim(" ".join(fields[SECOND + 1 :]), (since.astimezone(UTC) + offset).replace(tzinfo=None)):
        first, second = _readings(wall, zone)
        if first > second and not is_fixed:
            continue
        while first > second:
            first, second = _readings(wall := wall + _MINUTE, zone)
        while repeats and repeats[0] < first:
            yield repeats.popleft()
        yield first
        if first < second and not is_fixed:
            repeats.append(second)
    yield from repeats


def _readings(wall: datetime, zone: ZoneInfo) -> tuple[datetime, datetime]:
    """By the offsets before and after a clock change: in order if the time repeats, and reversed if it is skipped."""
    return wall.replace(tzinfo=zone).astimezone(UTC), wall.replace(tzinfo=zone, fold=1).astimezone(UTC)


def after(cron: str, zone: str, moment: datetime) -> datetime | None:
    return next(times_after(cron, zone, moment), None)


def to_fire(cron: str, zone: str, first: datetime, now: datetime) -> list[datetime]:
    """Of the due times from `first` to now: all that are within the grace or, if none is, the latest."""
    found = [first] if now - GRACE <= first <= now else []
    for at in times_after(cron, zone, max(first, now - GRACE)):
        if at > now:
            break
        found.append(at)
    return found or [_latest(cron, zone, first, now)]


def _latest(cron: str, zone: str, due: datetime, now: datetime) -> datetime:
    """By bisection, since an outage may span millions of due times."""
    bound = now
    while bound - due >= _SECOND:
        middle = due + (bound - due) / 2
        if (at := after(cron, zone, middle)) and at <= now:
            due = at
        else:
            bound = middle
    return due
