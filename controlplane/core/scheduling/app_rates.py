"""Rate limits of apps. Unlike a queue's, they space the starts evenly: 10/m is one every 6 s."""

import math
from collections.abc import Callable, Iterable, Mapping

from controlplane.core.parsing import units
from controlplane.core.parsing.units import Rate, format_duration
from controlplane.core.scheduling.lanes import Lane
from controlplane.core.scheduling.queues import RateWindow

# Passes are not as frequent as the starts of a fast app, so each may make up for this many seconds.
_CATCH_UP = 0.1
_ROUNDING = 1e-6  # times are kept in microseconds


class Pace:
    """When one app may next start an attempt."""

    def __init__(self, rate: Rate, load: Callable[[Rate], RateWindow]) -> None:
        self.rate, self._interval = rate, rate.period / rate.starts
        self.is_behind = False  # tasks have been waiting for the limit. Time without any earns no starts.
        # The window keeps catching up from ever exceeding the rate. A slow app never catches up.
        self._window = load(rate if self._interval < 1 else Rate(1, self._interval))
        self._next_at = self._window.starts[-1][0] + self._interval if self._window.starts else -math.inf

    def _turn_at(self, now: float) -> float:
        return max(self._next_at, now - _CATCH_UP * (self.is_behind and self._interval < 1))

    def allowance(self, now: float) -> int:
        turns = math.floor((now + _ROUNDING - self._turn_at(now)) / self._interval) + 1
        return max(0, min(turns, self._window.rate.starts - self._window.count(now + _ROUNDING)))

    def add(self, now: float, count: int) -> None:
        """A group's members start together, on one turn."""
        self._next_at = min(self._turn_at(now) + count * self._interval, now + self._interval)
        self._window.add([(now, count)])

    def opens_at(self, now: float) -> float:
        return max(self._next_at, self._window.opens_at(now + _ROUNDING) or now)


class AppRates:
    """The apps' limits at one moment. An app's recent starts are loaded only when one of its tasks is asked about."""

    def __init__(
        self,
        limits: Mapping[str, str] | None = None,
        now: float = 0,
        load: Callable[[str, Rate], RateWindow] = lambda _, rate: RateWindow(rate),
        earlier: "AppRates | None" = None,
    ) -> None:
        self._limits, self._now, self._load = limits or {}, now, load
        self._allowances: dict[str, int] = {}
        self._paces: dict[str, Pace] = {}
        if earlier:
            self._paces = {a: pace for a, pace in earlier._paces.items() if self._limits.get(a) == earlier._limits[a]}

    def __bool__(self) -> bool:
        return bool(self._limits)

    def __contains__(self, app: str) -> bool:
        return app in self._limits

    def of_lane(self, lane: Lane) -> list[str]:
        """The limited apps that a start from this lane counts for. A group's driver and members may differ."""
        return [app for app in dict.fromkeys((lane.app, lane.company_app)) if app in self._limits] if self else []

    def allowance(self, app: str) -> int:
        """How many attempts of a limited app may start now."""
        if app not in self._allowances:
            if app not in self._paces:
                self._paces[app] = Pace(units.rate(self._limits[app]), lambda rate: self._load(app, rate))
            self._allowances[app] = self._paces[app].allowance(self._now)
        return self._allowances[app]

    def blocking(self, lane: Lane) -> str | None:
        """The app whose limit keeps this lane waiting."""
        return next((app for app in self.of_lane(lane) if not self.allowance(app)), None)

    def message(self, app: str) -> str:
        pace = self._paces[app]
        left = format_duration(max(0.001, pace.opens_at(self._now) - self._now))
        return f"App {app} is at its rate limit of {pace.rate}: its next attempt may start in {left}."

    def record(self, started: Mapping[str, int], held_back: Iterable[str] = ()) -> None:
        """After a plan: the attempts that it started for each app, and the apps that had more to start."""
        waiting = {*held_back, *(app for app, allowed in self._allowances.items() if not allowed)}
        for app, pace in self._paces.items():
            if count := started.get(app):
                pace.add(self._now, count)
            pace.is_behind = app in waiting

    def opens_at(self) -> float | None:
        """When the first of the apps that were asked about may start another attempt."""
        openings = (self._paces[app].opens_at(self._now) for app in self._allowances)
        return min((at for at in openings if at > self._now), default=None)
