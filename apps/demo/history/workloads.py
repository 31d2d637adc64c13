"""What the demo's apps did in that day: when their jobs came, how long they ran, and how they failed."""

import inspect
import math
from collections.abc import Callable, Iterator
from random import Random
from typing import Any, NamedTuple

from apps.demo import functions
from controlplane.core.outcomes import Outcome, Raised
from controlplane.core.parsing.units import DAY, HOUR, MINUTE

# Times are in seconds from the start of the history.
LENGTH = DAY + HOUR  # a window of 24 hours begins with a whole one
FASTER_RESIZE_AT = LENGTH - 13.4 * HOUR
REPUTS_AT = LENGTH - 5.6 * HOUR
WORKERS = ("demo-1", "demo-2")

_OUTAGE = (LENGTH - 9.5 * HOUR, LENGTH - 8.8 * HOUR)
_BROKEN_FROM = LENGTH - 7.7 * HOUR
_SWEEPS = {LENGTH - 18.2 * HOUR: 170, LENGTH - 3.3 * HOUR: 70, LENGTH - 42 * MINUTE: 36}
_HANGS = [LENGTH - hours * HOUR for hours in (23, 20.5, 15, 12, 9, 6)]


class Arrival(NamedTuple):
    at: float
    app: str
    params: dict[str, Any]
    name: str = ""
    meets_bug: bool = False


class Situation(NamedTuple):
    """That of one attempt as it starts."""

    job: Arrival
    at: float
    queue: str
    worker: str
    since_failure: float | None  # the time since its task first failed


class Ending(NamedTuple):
    took: float
    stdout: str = ""
    stderr: str = ""
    outcome: Outcome = Outcome.SUCCEEDED
    exit_code: int | None = 0
    signal: str = ""
    raised: Raised | None = None
    cpu_share: float = 0.1


def arrivals(random: Random) -> list[Arrival]:
    found = [
        Arrival(at, "demo-fetch", {"source": random.choice(["orders", "stock", "prices"])})
        for at in _times(random, 1100)
    ]
    found += [
        Arrival(at, "demo-resize", {"image": f"scan-{number:04}.webp", "width": 800})
        for number, at in enumerate(_times(random, 600))
    ]
    found += [Arrival(at, "demo-index", {"pages": random.randint(20, 60)}) for at in _times(random, 200)]
    for at in _times(random, 170):
        found.append(Arrival(at, "demo-report", {"day": "yesterday"}, "sales", random.random() < 0.5))
    for at in _times(random, 200):
        found.append(Arrival(at, "demo-simulate", {"samples": random.choices([100_000, 500_000], [9, 1])[0]}))
    found += [Arrival(at, "demo-simulate", {"samples": 100_000}, meets_bug=True) for at in _HANGS]
    for at, size in _SWEEPS.items():
        found += [Arrival(at + step, "demo-simulate", {"samples": 200_000}, f"sweep {step}") for step in range(size)]
    return sorted(found, key=lambda arrival: arrival.at)


def _times(random: Random, per_day: int) -> Iterator[float]:
    """With a quiet night and a busy last hour."""
    at, most = 0.0, 4
    while (at := at + random.expovariate(most * per_day / DAY)) < LENGTH:
        left = LENGTH - at
        if most * random.random() < 1 + 0.6 * math.cos(math.tau * left / DAY) + 2.4 * math.exp(-left / (1.5 * HOUR)):
            yield at


def _about(random: Random, seconds: float) -> float:
    return seconds * random.lognormvariate(0, 0.25)


def _exit(took: float, stdout: str, error: str, code: int = 1) -> Ending:
    return Ending(took, stdout, f"{error}\n", Outcome.EXIT, code)


def _fetch(now: Situation, random: Random) -> Ending:
    """A source that has dropped a connection needs a moment, so later retries do better than early ones."""
    source, is_down = now.job.params["source"], _OUTAGE[0] < now.at < _OUTAGE[1]
    said = f"Connecting to {source}\n"
    if now.since_failure is None and random.random() < 0.04:
        error = f"429 Too Many Requests from {source}; retry after {random.randint(1, 9)} s"
        return _exit(_about(random, 0.2), said, error, 75)
    if is_down and source != "prices":
        return _exit(_about(random, 5), said, f"TimeoutError: {source} did not answer")
    if random.random() < (0.14 if now.since_failure is None else 0.9 if now.since_failure < 1 else 0.15):
        return _exit(_about(random, 0.5), said, f"ConnectionResetError: {source} closed the connection on page 1")
    return Ending(_about(random, 1.7), said + "".join(f"Fetched page {page} of 4\n" for page in range(1, 5)))


def _resize(now: Situation, random: Random) -> Ending:
    """One worker loses a library, and an operator answers by allowing a re-put."""
    image = now.job.params["image"]
    if now.at > _BROKEN_FROM and now.worker == WORKERS[0] and random.random() < 0.97:
        error = "error while loading shared libraries: libwebp.so.7: cannot open shared object file"
        return _exit(_about(random, 0.3), f"Reading {image}\n", error)
    took = _about(random, 2.8 if now.at < FASTER_RESIZE_AT else 0.9)
    return Ending(took, f"Reading {image}\nWrote {image} at 800 px\n", cpu_share=0.8)


def _simulate(now: Situation, random: Random) -> Ending:
    samples, said = now.job.params["samples"], " 10%  pi is about 3.1372\n"
    if now.job.meets_bug and now.since_failure is None:
        return Ending(random.uniform(1, 2.5) * HOUR, said, "", Outcome.SIGNAL, None, "SIGKILL", cpu_share=0.001)
    if samples > 200_000 and not now.queue.endswith("big"):
        return _exit(_about(random, 2), said, f"MemoryError: {samples:,} samples do not fit in this queue's share")
    took = _about(random, 40 if now.job.name else 3 + samples / 100_000)
    return Ending(took, f"{said}100%  pi is about 3.1416\n", cpu_share=0.95)


def _index(now: Situation, random: Random) -> Ending:
    pages = now.job.params["pages"]
    return Ending(_about(random, pages / 4), f"Indexed {pages} pages\n", exit_code=None)


def _report(now: Situation, random: Random) -> Ending:
    """It fails at the same line as the real function, so that the two have one cause."""
    if not now.job.meets_bug:
        return Ending(_about(random, 1.2), "Summing the sales\n", exit_code=None)
    lines, first = inspect.getsourcelines(functions.report)
    file, line = f"{functions.__name__.replace('.', '/')}.py", first + len(lines) - 1
    traceback = f'Traceback (most recent call last):\n  File "{file}", line {line}, in report\n{lines[-1]}'
    raised = Raised(_KEY_ERROR, "'west'", f"{traceback}KeyError: 'west'\n", f"{file}:{line} in report")
    return Ending(_about(random, 1.2), "Summing the sales\n", "", Outcome.EXCEPTION, None, raised=raised)


_KEY_ERROR = [each.__name__ for each in KeyError.__mro__[:-1]]
PROGRAMS: dict[str, Callable[[Situation, Random], Ending]] = {
    "demo-fetch": _fetch,
    "demo-index": _index,
    "demo-report": _report,
    "demo-resize": _resize,
    "demo-simulate": _simulate,
}
