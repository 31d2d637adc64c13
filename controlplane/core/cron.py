"""When a schedule is due. Times go in and come out in UTC."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from controlplane.core import values
from controlplane.core.faults import BadValue, quote, suggest

GRACE = timedelta(minutes=5)
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)


def read_cron(value: object) -> str:
    text = " ".join(values.text(value).split())
    cron, problem = _NICKNAMES.get(text.lower(), text), "It never comes due"
    try:
        if len(cron) > 200:
            problem = "It is longer than 200 characters"
        elif after(cron, "UTC", _ANY_TIME):
            return cron
    except (CronSimError, ValueError) as error:
        problem = str(error)
    raise BadValue(
        f"{quote(value)} is no cron expression. {problem}. "
        'Give minute, hour, day, month and weekday, as in "30 2 * * *".'
    )


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones() - {"localtime"}}


def read_zone(value: object) -> str:
    if found := _zones().get((name := values.text(value).strip()).lower()):
        return found
    raise BadValue(f"{quote(value)} is not a time zone.{suggest(name, _zones().values()) or ' Give one such as UTC.'}")


def in_words(cron: str) -> str:
    return CronSim(cron, _ANY_TIME).explain()


def after(cron: str, zone: str, moment: datetime) -> datetime | None:
    # In the hour that repeats, cronsim offers the first 02:30 again, although it has passed.
    times = (local.astimezone(UTC) for local in CronSim(cron, moment.astimezone(ZoneInfo(zone))))
    return next((at for at in times if at > moment), None)


def to_fire(cron: str, zone: str, first: datetime, now: datetime) -> list[datetime]:
    """Of the due times from `first` to now: all that are within the grace or, if none is, the latest."""
    found, at = [], first if first >= now - GRACE else after(cron, zone, now - GRACE)
    while at and at <= now:
        found.append(at)
        at = after(cron, zone, at)
    latest = first
    with suppress(StopIteration):
        latest = next(CronSim(cron, now.astimezone(ZoneInfo(zone)), reverse=True)).astimezone(UTC)
    return found or [latest if first <= latest <= now else first]
