"""Why each job is as it is. For a due job that is worked out when someone asks, so waiting writes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from django.db.models import Exists, OuterRef, Q

from apps.jobs.models import UNFINISHED, Dependency, Job, State, Task, Wait
from apps.scheduler import backlog
from apps.scheduler.cluster import Snapshot, load_cluster
from apps.scheduler.models import Lease
from controlplane.core.lanes import Lane
from controlplane.core.units import say_count, say_duration
from controlplane.core.waiting import UNPLACEABLE, Reason, explain

DUE_CODES = (
    *UNPLACEABLE,
    *("workers_busy", "queue_paused", "queue_limit", "rate_limit", "awaiting_other_worker"),
    *("scheduling_backoff", "no_scheduler", "starting"),
)
END_CODES = ("completed", "retries_exhausted", "lost_too_often", "dependency_failed", "cancelled", "internal_error")
CODES = ("running", *Wait.values, *DUE_CODES, *END_CODES)


@dataclass(frozen=True, slots=True)
class Status:
    reason: Reason
    next_attempt_at: datetime | None = None


class Explainer:
    def __init__(self, now: datetime) -> None:
        self._now = now
        self._lanes: dict[Lane, Reason] = {}

    def statuses(self, jobs: Sequence[Job]) -> dict[int, Status]:
        """By job id, with a number of queries that does not grow with the jobs."""
        unfinished = [job for job in jobs if not job.is_finished]
        tasks = {task.job_id: task for task in Task.objects.filter(job__in=unfinished).defer("result", "failed_on")}
        awaited: dict[int, list[Dependency]] = {}
        blocked = [task.job_id for task in tasks.values() if task.wait == Wait.DEPENDENCY]
        for dependency in Dependency.objects.filter(job__in=blocked, result="").order_by("id"):
            awaited.setdefault(dependency.job_id, []).append(dependency)
        return {job.pk: self._status(job, tasks.get(job.pk), awaited.get(job.pk, [])) for job in jobs}

    def matching(self, code: str) -> Q:
        """The condition for jobs whose reason has this code."""
        if code in END_CODES:
            return Q(end_code=code)
        if code == "running":
            return Q(state=State.RUNNING)
        tasks = Task.objects.filter(job=OuterRef("pk"))
        if code in Wait.values:
            return Q(Exists(tasks.filter(wait=code)), state__in=UNFINISHED)
        codes = UNPLACEABLE if code == "scheduling_backoff" else (code,)
        lines = backlog.lines(0) + backlog.lines(0, parked=True)
        keys = [line.lane.key for line in lines if self._of_lane(line.lane).code in codes]
        found = Q(Exists(tasks.filter(lane__in=keys)), state=State.PENDING)
        set_aside = Q(set_aside_until__gt=self._now)
        return (
            found & set_aside if code == "scheduling_backoff" else found & ~set_aside if code in UNPLACEABLE else found
        )

    def _status(self, job: Job, task: Task | None, awaited: list[Dependency]) -> Status:
        if task is None:
            return Status(Reason(job.end_code, job.end_message))
        # The task was read after the job, and may have moved on since.
        if job.state == State.RUNNING or task.state == State.RUNNING or not (task.wait or task.lane):
            message = task.message if task.state == State.RUNNING else "Its attempt has just ended."
            return Status(Reason("running", message))
        if task.wait == Wait.DEPENDENCY:
            return Status(Reason(task.wait, _say_awaited(awaited)))
        if task.wait:
            left = (task.due_at - self._now).total_seconds() if task.due_at else 0
            countdown = f" Due in {say_duration(left)}." if left > 0 else ""
            return Status(Reason(task.wait, task.message + countdown), task.due_at)
        return self._of_due(job, task)

    def _of_due(self, job: Job, task: Task) -> Status:
        reason = self._of_lane(task.as_lane())
        if reason.code in UNPLACEABLE and job.set_aside_until and job.set_aside_until > self._now:
            left = say_duration((job.set_aside_until - self._now).total_seconds())
            message = f"Set aside for another {left}, or until a worker fits. {reason.message}"
            return Status(Reason("scheduling_backoff", message))
        if reason.code == "awaiting_other_worker" and task.wake_at:
            left = say_duration(max(0, (task.wake_at - self._now).total_seconds()))
            return Status(Reason(reason.code, f"{reason.message} It returns there in {left}."), task.wake_at)
        return Status(reason)

    def _of_lane(self, lane: Lane) -> Reason:
        if lane not in self._lanes:
            reason = explain(lane, self._snapshot.cluster)
            # With no scheduler listening, what the database says of workers is stale.
            if not self._scheduling and self._snapshot.workers and reason.code != "queue_paused":
                reason = Reason("no_scheduler", "No scheduler is running. Start one with `mulligan scheduler`.")
            elif not self._scheduling:
                reason = Reason(reason.code, f"{reason.message} No scheduler is running, either.")
            self._lanes[lane] = reason
        return self._lanes[lane]

    @cached_property
    def _snapshot(self) -> Snapshot:
        return load_cluster(self._now)

    @cached_property
    def _scheduling(self) -> bool:
        return Lease.is_held(self._now)


def _say_awaited(awaited: list[Dependency]) -> str:
    if not awaited:
        return "The jobs that it depends on have just ended."
    verbs = {"success": "succeed", "failure": "fail", "any": "end"}
    listed = ", ".join(f"job {dependency.parent_id} to {verbs[dependency.on]}" for dependency in awaited[:3])
    more = f", and {say_count(len(awaited) - 3, 'more job')}" if len(awaited) > 3 else ""
    return f"Waiting for {listed}{more}."
