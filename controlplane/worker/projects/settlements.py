"""Has a Celery project's process carry out settlements, outside the worker's slots."""

import logging
import threading
from collections import Counter, OrderedDict
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from controlplane.core.outcomes import Outcome
from controlplane.wire.projects import Settled, Settlement
from controlplane.worker.clock import clock
from controlplane.worker.projects.executor import CommandFailed, ProjectExecutor
from controlplane.worker.protocol.agent import Agent

logger = logging.getLogger(__name__)

_AT_ONCE = 4
_TIMEOUT = 120
_MOST_DEATHS = 3
_REMEMBERED = 10_000


class Settler:
    """The scheduler repeats a settlement until it hears `Settled`, which also retries one that failed."""

    def __init__(self, executor: ProjectExecutor, agent: Agent, closing: threading.Event) -> None:
        self._executor, self._agent, self._closing = executor, agent, closing
        self._pool, self._lock = ThreadPoolExecutor(_AT_ONCE, "settlement"), threading.Lock()
        self._seen: OrderedDict[tuple[int, int], None] = OrderedDict()  # in progress, or done
        self._deaths: Counter[tuple[int, int]] = Counter()

    def add(self, settlement: Settlement) -> None:
        with self._lock:
            if (key := (settlement.job, settlement.round)) in self._seen or self._closing.is_set():
                return
            self._seen[key] = None
            if len(self._seen) > _REMEMBERED:
                self._seen.popitem(last=False)
            self._agent.work_in_hand += 1
            self._pool.submit(self._settle, settlement, clock())

    def close(self) -> None:
        with self._lock:
            self._pool.shutdown(wait=False, cancel_futures=True)
        self._pool.shutdown()

    def _settle(self, settlement: Settlement, received_at: float) -> None:
        key = settlement.job, settlement.round
        # After any break in the lease, another worker may have been given it.
        is_ours = partial(self._agent.is_leased, received_at)
        try:
            self._executor.command("settle", settlement, self._closing, timeout=_TIMEOUT, may_start=is_ours)
            problem: str | None = ""
        except CommandFailed as error:
            # An exception means that the backend or the broker is away, which passes.
            self._deaths[key] += error.outcome in (Outcome.SIGNAL, Outcome.EXIT, Outcome.TIMEOUT)
            problem = str(error) if self._deaths[key] >= _MOST_DEATHS else None
            if error.outcome != Outcome.STOPPED:
                logger.warning("Celery could not be told of the end of job %s. %s", settlement.job, error)
        except OSError:
            problem = None
        if problem is not None:
            self._deaths.pop(key, None)
            self._agent.tell(Settled(*key, problem))
        with self._lock:
            self._agent.work_in_hand -= 1
            if problem is None:
                self._seen.pop(key, None)
