"""Durations, sizes and rates: read as people type them, written as people read them."""

import re
from dataclasses import dataclass
from datetime import timedelta

import msgspec

from controlplane.core.parsing import values
from controlplane.core.parsing.errors import BadValue, quote

MINUTE, HOUR, DAY = 60, 3600, 86400
LONGEST = 3650 * DAY
LARGEST = 2**60

_SECONDS_IN = {
    name: seconds
    for seconds, names in {
        0.001: "ms msec millisecond milliseconds",
        1: "s sec secs second seconds",
        MINUTE: "m min mins minute minutes",
        HOUR: "h hr hrs hour hours",
        DAY: "d day days",
        7 * DAY: "w wk wks week weeks",
    }.items()
    for name in names.split()
}
# A bare K, M or G is binary, as in Docker, Slurm and systemd.
_BYTES_IN = {"b": 1, "byte": 1, "bytes": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgtp", start=1)
    for suffix, base in (("b", 1000), ("ib", 1024), ("i", 1024), ("", 1024))
}
# Their length varies, so these are only named in advice.
_DAYS_IN = dict.fromkeys(("mo", "mos", "mon", "month", "months"), 30) | dict.fromkeys(
    ("y", "yr", "yrs", "year", "years"), 365
)
_AMOUNT = re.compile(r"\s*([0-9]+\.?[0-9]*|\.[0-9]+)\s*([a-zA-Z]+)\s*")
# With days as Slurm, Python or PostgreSQL writes them. After days it may stop at the minutes.
_CLOCK = re.compile(r"(?:([0-9]+)(?:-| | days?,? ))?([0-9]+):([0-5]?[0-9])(?::([0-5]?[0-9](?:\.[0-9]+)?))?")
_JOINER = re.compile(r"(?<=[a-zA-Z])(,? and |, ?)(?=[0-9])")  # as in "1 hour and 30 minutes"
_DURATIONS = "seconds, or text such as 250ms, 2 min, 1h30m, 1:30:00 or PT5M"


class _Ambiguous(BadValue):
    """It reads as a duration, but as more than one."""


def _quantity(value: object, units: dict[str, float] | dict[str, int], noun: str, examples: str) -> float:
    """A bare number, or the sum of amounts with units, as in "1h30m"."""
    unreadable = BadValue(f"{quote(value)} is not a {noun}. Give {examples}.")
    if isinstance(value, str) and not values.is_numeral(value):
        amounts = _AMOUNT.findall(value.lower()) if len(value) < 100 else []
        if not amounts or _AMOUNT.sub("", value.lower()) or any(unit not in units for _, unit in amounts):
            raise unreadable
        return sum(float(amount) * units[unit] for amount, unit in amounts)
    try:
        found = values.number(value)
    except BadValue:
        raise unreadable from None
    if found < 0:
        raise BadValue(f"{quote(value)} is negative. Give {examples}.")
    return found


def duration(value: object) -> float:
    text = value.strip() if isinstance(value, str) and len(value) < 100 else ""
    if clock := _CLOCK.fullmatch(text):
        seconds = _clock_time(clock)
    elif text.startswith(("P", "p")):
        seconds = _iso_duration(text)
    else:
        text = _JOINER.sub(" ", text)
        _refuse_months(text, [] if _AMOUNT.sub("", text) else _AMOUNT.findall(text))
        seconds = _quantity(text or value, _SECONDS_IN, "duration", _DURATIONS)
    if seconds > LONGEST:
        raise BadValue(f"{quote(value)} is too long. Give 3650d or less.")
    return values.number(round(seconds, 6))


def _clock_time(clock: re.Match[str]) -> float:
    days, hours, minutes, seconds = (float(part or 0) for part in clock.groups())
    total = days * DAY + hours * HOUR + minutes * MINUTE + seconds
    if not clock[1] and not clock[4]:
        raise _Ambiguous(
            f"{quote(clock[0])} could be hours and minutes, or minutes and seconds. "
            f"Give {write_duration(total)} or {write_duration(total / 60)}."
        )
    return total


def _iso_duration(text: str) -> float:
    date = text[1:].upper().partition("T")[0]
    _refuse_months(text, [(amount, unit.replace("M", "month")) for amount, unit in _AMOUNT.findall(date)])
    if weeks := re.fullmatch("P([0-9]+)W", text.upper()):  # which msgspec does not read
        return int(weeks[1]) * 7 * DAY
    try:
        return msgspec.convert(text, timedelta).total_seconds()
    except msgspec.ValidationError:
        raise BadValue(f"{quote(text)} is not a duration. Give {_DURATIONS}.") from None


def _refuse_months(text: str, amounts: list[tuple[str, str]]) -> None:
    if any(unit.lower() in _DAYS_IN for _, unit in amounts):
        lengths = _SECONDS_IN | {unit: days * DAY for unit, days in _DAYS_IN.items()}
        about = write_duration(sum(float(amount) * lengths.get(unit.lower(), 0) for amount, unit in amounts))
        raise _Ambiguous(f"{quote(text)} has months or years, which differ in length. Give days, such as {about}.")
    # A capital M is a month in ISO 8601, systemd and Elasticsearch. In 1H30M and 1M30S, its place says otherwise.
    if amounts and amounts[0][1] == "M" and not any(_SECONDS_IN.get(u.lower(), DAY) < MINUTE for _, u in amounts[1:2]):
        amount = amounts[0][0]
        raise _Ambiguous(f"{quote(text)} could be minutes or months. Give {amount}m or {float(amount) * 30:g}d.")


def size(value: object) -> int:
    count = _quantity(value, _BYTES_IN, "size", "bytes, or text such as 512MiB or 2 GB")
    if count > LARGEST:
        raise BadValue(f"{quote(value)} is too large. Give 1024PiB or less.")
    if 0 < count < 1:
        raise BadValue(f"{quote(value)} is less than a byte. Add a unit, as in 0.5GiB.")
    return round(count)


@dataclass(frozen=True, slots=True)
class Rate:
    starts: int
    period: float

    def __str__(self) -> str:
        return f"{self.starts}/{re.sub('^1(?=[a-z]+$)', '', write_duration(self.period))}"


def rate(value: object) -> Rate:
    starts, _, period = str(value).partition("/")
    try:
        period = period.strip()
        found = Rate(values.integer(starts, 1, 10**6), duration(f"1{period}" if period.isalpha() else period))
    except _Ambiguous as error:
        raise BadValue(
            f"The period of {quote(value)} has no one length. Give one from 1ms to 1d, such as 10/min or 10/d."
        ) from error
    except BadValue:
        raise BadValue(
            f"{quote(value)} is not a rate. Give 1 to 1000000 starts and a period, such as 10/s or 5/2min."
        ) from None
    if not 0.001 <= found.period <= DAY:
        raise BadValue(f"The period of {quote(value)} must be from 1ms to 1d.")
    return found


def write_duration(seconds: float) -> str:
    """Exact text that `duration` reads back."""
    if 0 < seconds < 1:
        return f"{round(seconds * 1000, 3):g}ms"
    parts = []
    for unit, length in (("d", DAY), ("h", HOUR), ("m", MINUTE)):
        count, seconds = divmod(seconds, length)
        if count:
            parts.append(f"{count:.0f}{unit}")
    if seconds or not parts:
        parts.append(f"{seconds:.6f}".rstrip("0").rstrip(".") + "s")
    return "".join(parts)


def write_size(count: int) -> str:
    """Exact text that `size` reads back."""
    for unit in ("TiB", "TB", "GiB", "GB", "MiB", "MB", "KiB", "kB"):
        if count and count % _BYTES_IN[unit.lower()] == 0:
            return f"{count // _BYTES_IN[unit.lower()]}{unit}"
    return str(count)


def format_duration(seconds: float) -> str:
    """Rounded text for a sentence."""
    if 0 < seconds < 0.9995:
        return f"{max(1, round(seconds * 1000))} ms"
    if seconds < 119.95:
        return f"{round(seconds, 1):g} s"
    for limit, big, big_unit, small, small_unit in (
        (HOUR, MINUTE, "min", 1, "s"),
        (2 * DAY, HOUR, "h", MINUTE, "min"),
        (None, DAY, "d", HOUR, "h"),
    ):
        rounded = round(seconds / small) * small
        if limit is None or rounded < limit:
            count, rest = divmod(rounded, big)
            return f"{count:,} {big_unit}" + (f" {rest // small} {small_unit}" if rest else "")
    raise AssertionError("the last unit has no limit")


def format_hours(seconds: float) -> str:
    """For sums of machine time, which nobody counts in days."""
    return f"{seconds / HOUR:,.1f} h" if seconds >= HOUR else format_duration(seconds)


def format_size(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if count < 1024:
            return f"{round(count, 1):g} {unit}"
        count /= 1024
    return f"{round(count, 1):g} TiB"


def format_count(count: float, noun: str, plural: str = "") -> str:
    return f"{round(count, 3):,.12g} {noun if count == 1 else plural or noun + 's'}"
