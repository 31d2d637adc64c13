"""Durations, sizes and rates: read as people type them, written as people read them."""

import re
from dataclasses import dataclass

from controlplane.core import values
from controlplane.core.faults import BadValue, quote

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
        7 * DAY: "w week weeks",
    }.items()
    for name in names.split()
}
# A bare K, M or G is binary, as in Docker, Slurm and systemd.
_BYTES_IN = {"b": 1, "byte": 1, "bytes": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgtp", start=1)
    for suffix, base in (("b", 1000), ("ib", 1024), ("i", 1024), ("", 1024))
}
_AMOUNT = re.compile(r"\s*([0-9]+\.?[0-9]*|\.[0-9]+)\s*([a-z]+)\s*")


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
    seconds = _quantity(value, _SECONDS_IN, "duration", "seconds, or text such as 250ms, 2 min or 1h30m")
    if seconds > LONGEST:
        raise BadValue(f"{quote(value)} is too long. Give 3650d or less.")
    return values.number(round(seconds, 6))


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


def say_duration(seconds: float) -> str:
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


def say_size(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if count < 1024:
            return f"{round(count, 1):g} {unit}"
        count /= 1024
    return f"{round(count, 1):g} TiB"


def say_count(count: float, noun: str, plural: str = "") -> str:
    return f"{round(count, 3):,.12g} {noun if count == 1 else plural or noun + 's'}"
