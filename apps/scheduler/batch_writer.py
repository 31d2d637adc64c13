"""Commits the scheduler's writes in batches, without letting one bad row stop the rest."""

import logging
import time
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import TypeVar

from django.db import InterfaceError, InternalError, OperationalError, connection
from psycopg.errors import QueryCanceled

from apps.jobs.transitions.control import abandon
from apps.jobs.transitions.unit_of_work import unit_of_work
from apps.scheduler.leadership import Fence, LeadershipLost
from controlplane.core.parsing.values import storable

logger = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")

# Unless the work itself was too slow, these say nothing about any row; they end the pass.
OUTAGES = (OperationalError, InterfaceError, InternalError)
_MOST_ERRORS = 3
_ERRORS_COUNT_FOR = timedelta(hours=1)
# A fault that is not in the rows, such as a missed migration, makes every job raise. It must not end them all.
_MOST_ENDED = 10
_MOST_ENDED_WITHIN = timedelta(minutes=10)


class BatchWriter:
    """Runs each of the scheduler's transactions, after checking that it is still the leader.

    A batch that raises is split until the bad item is alone. A job whose items keep raising is ended.
    """

    def __init__(self, leadership: Fence) -> None:
        self._leadership = leadership
        self._errors_at: dict[int, list[datetime]] = {}
        self._ended_at: list[datetime] = []
        self.writes = 0
        self.overwhelmed_at: datetime | None = None

    def commit(
        self,
        items: Sequence[Item],
        write: Callable[[Sequence[Item]], Result],
        job_of: Callable[[Item], int | None],
        now: datetime,
    ) -> list[tuple[Sequence[Item], Result]]:
        """Write all items in one transaction or, if that raises, in parts. Returns what was committed."""
        if not items:
            return []
        self.writes += 1
        began = time.thread_time()
        try:
            with self._leadership.fenced():
                return [(items, write(items))]
        except LeadershipLost:
            raise
        except OUTAGES as error:
            # A leader that was frozen is cut off too, but it has used no processor time.
            was_too_slow = time.thread_time() - began > self._leadership.idle_timeout / 4
            if not (was_too_slow or isinstance(error.__cause__, QueryCanceled)):
                raise
            connection.close()
            return self._one_by_one(items, write, job_of, now)
        except Exception as error:
            if len(items) == 1:
                self.record_error(job_of(items[0]), error, now)
                return []
        middle = len(items) // 2
        return self.commit(items[:middle], write, job_of, now) + self.commit(items[middle:], write, job_of, now)

    def _one_by_one(
        self,
        items: Sequence[Item],
        write: Callable[[Sequence[Item]], Result],
        job_of: Callable[[Item], int | None],
        now: datetime,
    ) -> list[tuple[Sequence[Item], Result]]:
        """After a timeout. In halves, the slow item would take all that time again at every level."""
        if len(items) == 1:
            self.record_error(job_of(items[0]), TimeoutError("its work does not fit into one transaction"), now)
            return []
        return [done for item in items for done in self.commit([item], write, job_of, now)]

    def record_error(self, job_id: int | None, error: Exception, now: datetime) -> None:
        """Log an error that a job's rows caused, and end the job once it has caused too many."""
        self._ended_at = [at for at in self._ended_at if at > now - _MOST_ENDED_WITHIN]
        if job_id and len(self._ended_at) >= _MOST_ENDED:
            if self.overwhelmed_at != now:
                logger.error("Job %s raises, as have too many others. They are left to wait: %r", job_id, error)
            self.overwhelmed_at = now
            return
        logger.error("Setting aside %s.", f"job {job_id}" if job_id else "a message", exc_info=error)
        if job_id is None:
            return
        self._errors_at = {job: times for job, times in self._errors_at.items() if times[-1] > now - _ERRORS_COUNT_FOR}
        self._errors_at.setdefault(job_id, []).append(now)
        if len(self._errors_at[job_id]) >= _MOST_ERRORS:
            with self._leadership.fenced(), unit_of_work([job_id], now) as changes:
                for job in changes.jobs.values():
                    abandon(changes, job, storable(f"{type(error).__name__}: {error}"[:500]))
            del self._errors_at[job_id]
            self._ended_at.append(now)
