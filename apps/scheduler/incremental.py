"""Runs work that is too long for one pass, such as checking a large array's items, in short steps."""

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
    """A generator that has steps left, and what to call if it raises."""

    steps: Steps
    on_error: Callable[[SchedulerPass, Exception], None]


class IncrementalRunner:
    """Holds unfinished generators, and advances them for a short time in each pass.

    They live in memory, so a caller must keep starting its work until the result is stored.
    """

    def __init__(self) -> None:
        self._unfinished: dict[Hashable, _IncrementalWork] = {}

    def start(self, key: Hashable, steps: Steps, on_error: Callable[[SchedulerPass, Exception], None]) -> None:
        if key not in self._unfinished:
            next(steps)
            self._unfinished[key] = _IncrementalWork(steps, on_error)

    def run_steps(self, current: SchedulerPass) -> None:
        """Run a step of each in turn, until this pass's time is used."""
        deadline = time.monotonic() + _TIME_IN_A_PASS
        while self._unfinished and time.monotonic() < deadline:
            work = self._unfinished.pop(key := next(iter(self._unfinished)))
            try:
                work.steps.send(current)
            except StopIteration:
                current.has_more_work = True  # what it has stored may be due
            except (*OUTAGES, LeadershipLost):
                raise
            except Exception as error:
                work.on_error(current, error)
            else:
                self._unfinished[key] = work
        current.has_more_work |= bool(self._unfinished)
