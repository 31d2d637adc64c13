"""Checks unfinished jobs against their failure limits and deadlines.

Most limits are checked when an attempt ends. This catches what changes with time alone, and anything missed.
"""

import logging
import time
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db.models import QuerySet

from apps.jobs.models import UNFINISHED, Job
from apps.jobs.queries.stats import deadline_at, job_stats
from apps.jobs.transitions import completion
from apps.scheduler.batch_writer import OUTAGES
from apps.scheduler.scheduler_pass import SchedulerPass
from controlplane.core.failures import health

logger = logging.getLogger(__name__)

BATCH = 200
_UNTROUBLED = 20
_EVERY = timedelta(seconds=1)
_SLOW = 1.0


class JobLimitSweeper:
    """Once a second, checks the next batch of jobs with failures and a few without, and so reaches all in time."""

    def __init__(self) -> None:
        self._swept_at: datetime | None = None
        self._after = dict.fromkeys(("troubled", *UNFINISHED), 0)
        self._rounds = 0

    def sweep(self, current: SchedulerPass) -> None:
        if (self._swept_at and abs(current.now - self._swept_at) < _EVERY) or not current.pending.unfinished_jobs:
            return
        self._swept_at, self._rounds, began = current.now, self._rounds + 1, time.monotonic()
        state = UNFINISHED[self._rounds % len(UNFINISHED)]
        jobs = self._next("troubled", Job.objects.filter(is_troubled=True), BATCH)
        jobs += self._next(state, Job.objects.filter(state=state, is_troubled=False), _UNTROUBLED)
        check_jobs(current, jobs)
        if (took := time.monotonic() - began) > _SLOW:
            logger.warning("The health monitor took %.1f s to judge %s jobs.", took, len(jobs))

    def _next(self, name: str, jobs: QuerySet[Job], most: int) -> list[Job]:
        batch = next_batch(jobs, self._after[name], most)
        self._after[name] = batch[-1].pk if len(batch) == most else 0
        return batch


def next_batch(jobs: QuerySet[Job], after: int, most: int = BATCH) -> list[Job]:
    return list(jobs.filter(id__gt=after).defer("params", "tags", "requires", "driver").order_by("id")[:most])


def check_jobs(current: SchedulerPass, jobs: Sequence[Job]) -> None:
    """Check without locks first, since nearly all jobs are healthy. Lock and update only the rest."""
    unwell = []
    for job in jobs:
        try:
            policy = current.resolver.for_job(job)
            signs = job_stats(job, policy, current.now)
            recorded = (job.is_capped, job.deadline_at)
            wanted = (health.is_capped(signs, policy), deadline_at(job, policy))
            if job.behaviour.verdict(job, signs, policy, current.now) or recorded != wanted:
                unwell.append(job.pk)
        except OUTAGES:
            raise
        except Exception as error:
            current.record_error(job.pk, error)
    _review(current, unwell)


def end_overdue(current: SchedulerPass) -> None:
    if not current.pending.overdue_jobs:
        return
    overdue = Job.objects.filter(deadline_at__lte=current.now).order_by("deadline_at")
    ids = list(overdue.values_list("id", flat=True)[:BATCH])
    _review(current, ids)
    current.has_more_work |= len(ids) == BATCH


def _review(current: SchedulerPass, ids: Sequence[int]) -> None:
    current.change_jobs(ids, int, lambda changes, _: completion.review(changes, list(changes.jobs.values())))
