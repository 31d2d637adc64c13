"""Duty: work that can be too long for one pass. It is done in short steps, between which other work goes on."""

import time
from collections.abc import Callable, Generator, Hashable
from dataclasses import dataclass

from apps.scheduler.batch_writer import OUTAGES
from apps.scheduler.leadership import LeadershipLost
from apps.scheduler.scheduler_pass import SchedulerPass

# Each `current = yield` ends a step, and gives the pass in which the next one runs.
Steps = Generator[None, SchedulerPass, None]

_TIME_IN_A_PASS = 0.05


@dataclass(frozen=True, slots=True)
class _IncrementalWork:
    steps: Steps
    on_error: Callable[[SchedulerPass, Exception], None]


class IncrementalRunner:
    """It lives in memory, so whoever starts some must start it again until its result is stored."""

    def __init__(self) -> None:
        self._unfinished: dict[Hashable, _IncrementalWork] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._unfinished

    def start(self, key: Hashable, steps: Steps, on_error: Callable[[SchedulerPass, Exception], None]) -> None:
        if key not in self._unfinished:
            next(steps)
            self._unfinished[key] = _IncrementalWork(steps, on_error)

    def go_on(self, current: SchedulerPass) -> None:
        """A step of each in turn."""
        deadline = time.monotonic() + _TIME_IN_A_PASS
        while self._unfinished and time.monotonic() < deadline:
            work = self._unfinished.pop(key := next(iter(self._unfinished)))
            try:
                work.steps.send(current)
            except StopIteration:
                current.unfinished = True  # what it has stored may be due
            except (*OUTAGES, LeadershipLost):
                raise
            except Exception as error:
                work.on_error(current, error)
            else:
                self._unfinished[key] = work
        current.unfinished |= bool(self._unfinished)
