"""The earlier jobs and runs of a schedule that a new one could overlap."""

from contextlib import suppress
from datetime import datetime
from typing import Any

from django.db.models import Q, QuerySet

from apps.jobs.models import UNFINISHED, Job
from apps.jobs.transitions import control as job_control
from apps.jobs.transitions.unit_of_work import unit_of_work
from apps.schedules.models import Schedule
from apps.workflows.models import Run, Step
from apps.workflows.transitions import control as run_control
from apps.workflows.transitions.run_changes import changing_runs
from controlplane.core.parsing.errors import Conflict

_MOST_RUNS = 50  # to cancel in one transaction; a schedule that allowed overlaps until now may have thousands


class EarlierWork:
    """Make it in a transaction that has locked the schedule."""

    def __init__(self, schedule: Schedule) -> None:
        running = Run.objects.filter(schedule=schedule.name, schedule__gt="", state=Run.State.RUNNING)
        self._runs = list(running.order_by("-id").values_list("id", flat=True)[:_MOST_RUNS])
        is_busy = Q(id__in=schedule.latest_jobs, state__in=UNFINISHED) | Q(schedule=schedule.name, is_stopping=True)
        self._jobs = list(Job.objects.filter(is_busy).order_by("-id").only("run", "is_stopping"))

    def __bool__(self) -> bool:
        return bool(self._runs or self._jobs)

    def __str__(self) -> str:
        """The newest of it."""
        if run := self._runs[0] if self._runs else self._jobs[0].run:
            return f"run {run}"
        return f"job {self._jobs[0].pk}"

    @property
    def state(self) -> str:
        return "not finished" if self._runs or not self._jobs[0].is_stopping else "still stopping"

    def try_to_lock(self) -> bool:
        """All that `cancel` will change. A run goes before its jobs, and gets no more of them once it is locked."""
        if not _lock_at_once(Run.objects.filter(id__in=self._runs)):
            return False
        steps = Step.objects.filter(run__in=self._runs).exclude(state=Step.State.SUCCEEDED)
        jobs = [*filter(None, steps.values_list("job", flat=True)), *(job.pk for job in self._jobs)]
        return _lock_at_once(Job.objects.filter(id__in=jobs), no_key=True)

    def cancel(self, by: str, now: datetime) -> list[int]:
        """Returns the jobs that have yet to stop."""
        stopping = []
        with changing_runs(self._runs, now) as of_runs:
            for run in of_runs.runs.values():
                with suppress(Conflict):  # its last job has just ended
                    stopping += run_control.cancel(of_runs, run, by)
        with unit_of_work([job.pk for job in self._jobs], now) as changes:
            for job in changes.jobs.values():
                if not (job.is_finished or job.run):
                    job_control.cancel(changes, job, by)
        return sorted({*stopping, *(job.pk for job in changes.jobs.values() if job.is_stopping)})


def _lock_at_once(rows: QuerySet[Any], no_key: bool = False) -> bool:
    """Returns whether it got them all. It never waits, since a bulk submission may hold a row for seconds."""
    return len(rows.select_for_update(skip_locked=True, no_key=no_key).values_list("pk")) == rows.count()
