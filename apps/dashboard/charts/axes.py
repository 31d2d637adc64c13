"""Scales and their ticks. A position is a percentage of the plot, from its left or its top."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from itertools import count
from typing import NamedTuple

from apps.common.slots import slot_of
from controlplane.core.histograms import format_estimate
from controlplane.core.parsing.units import DAY, HOUR, MINUTE

_MOST_INTERVALS = 4
_MOST_TIMES = 9
_ROUND_DURATIONS = (
    *(0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30),
    *(minutes * MINUTE for minutes in (1, 2, 5, 10, 15, 30)),
    *(hours * HOUR for hours in (1, 2, 3, 6, 12)),
    *(days * DAY for days in (1, 2, 5, 10, 30, 100)),
)
_DECADES = (0.001, 0.01, 0.1, 1, 10, MINUTE, 10 * MINUTE, HOUR, 10 * HOUR, 5 * DAY, 50 * DAY, 500 * DAY)
_WIDEST_LINEAR = 40  # the ratio of the longest duration to a typical one, past which the typical could not be read


class Tick(NamedTuple):
    position: float
    label: str
    is_minor: bool = False  # left out where the plot is narrow


@dataclass(frozen=True, slots=True)
class Scale:
    """From the first of `levels`, at the bottom, to the last."""

    levels: Sequence[float]
    label: Callable[[float], str]
    is_logarithmic: bool = False

    def position(self, value: float) -> float:
        low, high = self.levels[0], self.levels[-1]
        value = min(max(value, low), high)
        share = math.log(value / low, high / low) if self.is_logarithmic else value / high
        return round(100 * (1 - share), 2)

    @property
    def ticks(self) -> list[Tick]:
        return [Tick(self.position(level), self.label(level) if level else "0") for level in self.levels]


class Unit(NamedTuple):
    text: Callable[[float], str]
    scale: Callable[[Sequence[float]], Scale]


def _linear(peak: float, intervals: Sequence[float] = ()) -> list[float]:
    """From 0 to `peak` or a little more, by the first interval that is large enough. Past those, by whole numbers."""
    enough = peak / _MOST_INTERVALS
    whole = (digit * 10**power for power in count() for digit in (1, 2, 5))
    interval = next((each for each in intervals if each >= enough), None) or next(n for n in whole if n >= enough)
    return [interval * number for number in range(max(1, math.ceil(peak / interval - 1e-9)) + 1)]


def _short_count(number: float) -> str:
    size, letter = (10**6, "M") if number >= 10**6 else (1000, "k") if number >= 1000 else (1, "")
    return f"{number / size:g}{letter}"


def _short_duration(seconds: float, interval: float = 0) -> str:
    """In the unit that suits the interval, so that one axis keeps to one."""
    units = ((DAY, DAY, "d"), (HOUR, HOUR, "h"), (MINUTE, MINUTE, "min"), (0.1, 1, "s"), (0, 0.001, "ms"))
    _, size, name = next(unit for unit in units if (interval or seconds) >= unit[0])
    return f"{seconds / size:g} {name}"


def _durations(values: Sequence[float]) -> Scale:
    known = sorted(filter(None, values)) or [1]
    typical, peak = known[len(known) // 4], known[-1]
    if peak <= typical * _WIDEST_LINEAR:
        levels = _linear(peak, _ROUND_DURATIONS)
        return Scale(levels, partial(_short_duration, interval=levels[1]))
    low = max((level for level in _DECADES if level <= known[0]), default=_DECADES[0])
    high = min((level for level in _DECADES if level >= peak), default=_DECADES[-1])
    return Scale([level for level in _DECADES if low <= level <= high], _short_duration, is_logarithmic=True)


def _amount(number: float) -> str:
    """An average may be a small fraction, and must then not read as none."""
    return f"{round(number):,}" if number >= 10 else f"{number:.2g}" if number >= 0.01 or not number else "<0.01"


def _percent(number: float) -> str:
    return "<0.1%" if 0 < number < 0.05 else ">99.9%" if 99.95 <= number < 100 else f"{round(number, 1):g}%"


COUNT = Unit(_amount, lambda values: Scale(_linear(max(values, default=0)), _short_count))
PERCENT = Unit(_percent, lambda values: Scale(_linear(max(values, default=0) or 4, (1, 2, 5, 10, 20, 25)), _percent))
DURATION = Unit(format_estimate, _durations)


def along(moment: datetime, start: datetime, end: datetime) -> float:
    return round((moment - start) / (end - start) * 100, 3)


def time_ticks(start: datetime, end: datetime) -> list[Tick]:
    """At round times of UTC. A midnight is labelled with its date."""
    enough = (end - start).total_seconds() / _MOST_TIMES
    interval = int(next((each for each in _ROUND_DURATIONS if each >= max(enough, MINUTE)), _ROUND_DURATIONS[-1]))
    ticks, moment = [], slot_of(start, interval)
    while (moment := moment + timedelta(seconds=interval)) < end:
        label = f"{moment:%H:%M}" if moment.hour or moment.minute else f"{moment.day} {moment:%b}"
        if 2 < (position := along(moment, start, end)) < 98:
            ticks.append(Tick(position, label, is_minor=moment.timestamp() // interval % 2 == 1))
    return ticks
