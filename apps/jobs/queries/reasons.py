"""Why each job is as it is. For a due job that is worked out when someone asks, so waiting writes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from django.db.models import Exists, F, OuterRef, Q, Subquery
from django.db.models.functions import Coalesce

from apps.accounts.permissions import Access
from apps.jobs.models import WAITING, Dependency, Job, State, Task, Wait
from apps.jobs.queries import backlog, progress
from apps.jobs.queries.cluster import ClusterSnapshot, load_cluster
from apps.jobs.queries.keys import KeyHolders
from controlplane.core.parsing.units import format_count, format_duration
from controlplane.core.progress import Progress
from controlplane.core.scheduling import queues
from controlplane.core.scheduling.lanes import DRIVER, Lane
from controlplane.core.scheduling.waiting import UNPLACEABLE, Reason, as_seen, explain

DUE_CODES = (
    *UNPLACEABLE,
    *("workers_busy", "queue_paused", "queue_limit", "rate_limit", "breaker_open", "awaiting_other_worker"),
    *("scheduling_backoff", "no_scheduler", "starting"),
)
END_CODES = (
    *("completed", "retries_exhausted", "rule", "lost_too_often", "process_failure_limit", "init_failure_limit"),
    *("too_many_failed_members", "member_failed", "allocation_timeout"),
    *("driver_failed", "failed_tasks", "deadline", "dependency_failed", "cancelled", "internal_error"),
    *("expired", "revoked", "unreadable", "archived", "handed_back", "replaced"),
)
WAIT_CODES = tuple(wait for wait in Wait.values if wait != Wait.HELD)
CODES = ("running", "init_cap", *WAIT_CODES, *DUE_CODES, *END_CODES)
_PROGRESS = {
    "running": "running",
    "succeeded": "succeeded",
    "failed": "failed",
    "backoff": "in backoff",
    "pending": "waiting",
    "cancelled": "cancelled",
}


@dataclass(frozen=True, slots=True)
class Blocker:
    """What a job waits for, also while others of its tasks run."""

    code: str
    queue: str = ""
    app: str = ""
    is_of_queue: bool = False  # `queue` is then the one whose pause or limit it is, perhaps an ancestor
    jobs: Sequence[int] = ()


@dataclass(frozen=True, slots=True)
class Status:
    """Why a job is in its state, when its next attempt is due, and how far it has come."""

    reason: Reason
    next_attempt_at: datetime | None = None
    progress: Progress | None = None
    blocker: Blocker | None = None


class Explainer:
    """Works out jobs' statuses, reading the cluster at most once."""

    def __init__(self, now: datetime, snapshot: ClusterSnapshot | None = None, access: Access | None = None) -> None:
        """A reason names other jobs and queues only within `access`; without it, only within the job's own queue."""
        self._now, self._access = now, access
        if snapshot:
            self._snapshot = snapshot
        self._lanes: dict[Lane, Reason] = {}

    def statuses(self, jobs: Sequence[Job]) -> dict[int, Status]:
        """By job id, with a number of queries that does not grow with the jobs."""
        tasks = _explaining_tasks([job for job in jobs if not job.is_finished])
        awaited: dict[int, list[Dependency]] = {}
        blocked = [task.job_id for task in tasks.values() if task.wait == Wait.DEPENDENCY]
        unmet = Dependency.objects.filter(job__in=blocked, result="").annotate(is_stopping=F("parent__is_stopping"))
        for dependency in unmet.order_by("id") if blocked else ():
            awaited.setdefault(dependency.job_id, []).append(dependency)
        reached, keys = progress.of_jobs(jobs), KeyHolders(jobs, self._access)
        return {
            job.pk: replace(
                self._status(job, tasks.get(job.pk), awaited.get(job.pk, []), keys),
                progress=reached[job.pk],
                blocker=self._blocker(job, tasks.get(job.pk), awaited.get(job.pk, [])),
            )
            for job in jobs
        }

    def of_new(self, job: Job, tasks: Sequence[Task], dependencies: Sequence[Dependency]) -> Status:
        """From the rows that have just been written, in their order."""
        awaited = [dependency for dependency in dependencies if not dependency.result]
        status = self._status(job, next(iter(tasks), None), awaited, KeyHolders([job], self._access))
        return replace(status, progress=job.behaviour.progress(job, None))

    def matching(self, code: str) -> Q:
        """The condition for jobs whose reason has this code."""
        if code in END_CODES:
            return Q(end_code=code, ended_at__isnull=False)
        if code == "running":
            return Q(state=State.RUNNING, is_capped=False)
        if code == "init_cap":
            return Q(is_capped=True)
        if code == Wait.KEY:
            return Q(state=State.PENDING, key_claim__isnull=False, holds_key=False)
        tasks = Task.objects.filter(job=OuterRef("pk"))
        if code == Wait.STOPPING:
            return Q(Exists(tasks.filter(state=OuterRef("state"), wait=code)), state__in=WAITING)
        if code in WAIT_CODES:
            state = State.BACKOFF if code == Wait.RETRY_BACKOFF else State.PENDING
            return Q(Exists(tasks.filter(wait=code)), state=state)
        codes = UNPLACEABLE if code == "scheduling_backoff" else (code,)
        lines = backlog.lines() + backlog.lines(parked=True)
        keys = [line.lane.key for line in lines if self._of_lane(line.lane).code in codes]
        found = Q(Exists(tasks.filter(lane__in=keys)), state=State.PENDING)
        set_aside = Q(set_aside_until__gt=self._now)
        return (
            found & set_aside if code == "scheduling_backoff" else found & ~set_aside if code in UNPLACEABLE else found
        )

    def _status(self, job: Job, task: Task | None, awaited: list[Dependency], keys: KeyHolders) -> Status:
        if job.is_finished:
            return Status(Reason(job.end_code, job.end_message))
        if job.waits_for_key:
            absent = "" if self._snapshot.has_scheduler else " No scheduler is running."
            return Status(Reason(Wait.KEY.value, keys.explain(job) + absent))
        if job.is_capped:
            held = "It is past limits.init_cap, so nothing new starts."
            return Status(Reason("init_cap", f"{format_progress(job)} {held}"))
        status = self._of_task(job, task, awaited) if task else None
        if status and task and task.in_group.get("company") is not None and task.state in WAITING:
            return status  # it waits for the whole group
        if status and job.awaits_driver:
            then = " Tasks start once it is ready." if job.state == State.RUNNING else ""
            return Status(Reason(status.reason.code, f"Driver: {status.reason.message}{then}"), status.next_attempt_at)
        if status and (not job.behaviour.has_many_tasks or not job.started_at):
            return Status(Reason("running", status.reason.message)) if job.state == State.RUNNING else status
        if status is None or status.reason.code == "running":
            adding = " The driver may add more." if job.is_open else ""
            return Status(Reason("running", format_progress(job) + adding))
        code, why = "running" if job.state == State.RUNNING else status.reason.code, status.reason.message
        if job.max_running and job.count(State.RUNNING) >= job.max_running:
            why = f"Its max_running is {job.max_running:,}."
        return Status(Reason(code, f"{format_progress(job)} {why}"), status.next_attempt_at)

    def _blocker(self, job: Job, task: Task | None, awaited: list[Dependency]) -> Blocker | None:
        if job.waits_for_key or job.is_capped:
            return Blocker(Wait.KEY if job.waits_for_key else "init_cap")
        if not task or task.state not in WAITING or task.wait == Wait.KEY:
            return None
        if not task.lane:
            return Blocker(task.wait, jobs=[each.parent_id for each in awaited[:3]])
        lane, code = task.as_lane(), self._of_due(job, task).reason.code
        for branch in queues.path(self._snapshot.cluster.tree, lane.queue):
            if (obstacle := branch.obstacle(together=lane.company + 1)) and obstacle[0] == code:
                return Blocker(code, branch.name, lane.app, is_of_queue=True)
        return Blocker(code, lane.queue, lane.app)

    def _of_task(self, job: Job, task: Task, awaited: list[Dependency]) -> Status:
        # The task was read after the job, and may have moved on since.
        if task.state == State.RUNNING or task.wait == Wait.HELD or not (task.wait or task.lane):
            message = task.message if task.state == State.RUNNING else "Its attempt has just ended."
            return Status(Reason("running", message))
        if task.wait == Wait.KEY:
            return Status(Reason("starting", "It has just been given its concurrency key."))
        if task.wait == Wait.DEPENDENCY:
            return Status(Reason(task.wait, _format_awaited(awaited)))
        if task.wait:
            left = (task.due_at - self._now).total_seconds() if task.due_at else 0
            countdown = f" Due in {format_duration(left)}." if left > 0 else ""
            return Status(Reason(task.wait, task.message + countdown), task.due_at)
        return self._of_due(job, task)

    def _of_due(self, job: Job, task: Task) -> Status:
        reason = self._of_lane(task.as_lane())
        if reason.code in UNPLACEABLE and job.set_aside_until and job.set_aside_until > self._now:
            left = format_duration((job.set_aside_until - self._now).total_seconds())
            message = f"Set aside for another {left}, or until a worker fits. {reason.message}"
            return Status(Reason("scheduling_backoff", message))
        if reason.code == "awaiting_other_worker" and task.wake_at:
            left = format_duration(max(0, (task.wake_at - self._now).total_seconds()))
            return Status(Reason(reason.code, f"{reason.message} It returns there in {left}."), task.wake_at)
        return Status(reason)

    def _of_lane(self, lane: Lane) -> Reason:
        if lane not in self._lanes:
            cluster, access = self._snapshot.cluster, self._access or Access((lane.queue,))
            if access.queues is not None:
                cluster = replace(cluster, nodes=as_seen(cluster.nodes, lane, access.has_queue))
            reason = explain(lane, cluster)
            # With no scheduler listening, what the database says of workers is stale.
            if not self._snapshot.has_scheduler and self._snapshot.workers and reason.code != "queue_paused":
                reason = Reason("no_scheduler", "No scheduler is running. Start one with `mulligan scheduler`.")
            elif not self._snapshot.has_scheduler:
                reason = Reason(reason.code, f"{reason.message} No scheduler is running, either.")
            self._lanes[lane] = reason
        return self._lanes[lane]

    @cached_property
    def _snapshot(self) -> ClusterSnapshot:
        return load_cluster(self._now)


def _explaining_tasks(jobs: Sequence[Job]) -> dict[int, Task]:
    """For each job the task that explains it: its driver, its only task, or the next of many that waits."""
    firsts = {
        job.pk: DRIVER if job.awaits_driver else 0
        for job in jobs
        if job.awaits_driver or not job.behaviour.has_many_tasks
    }
    rows = Task.objects.defer("result")  # a failed attempt may have left one
    tasks = [task for task in rows.filter(job__in=firsts, index__lte=0) if task.index == firsts[task.job_id]]
    if many := [job.pk for job in jobs if job.behaviour.has_many_tasks and not job.awaits_driver]:
        own = Task.objects.without_driver().filter(job=OuterRef("pk")).values("id")
        next_to_run = Coalesce(
            Subquery(own.filter(state=State.PENDING).order_by("index")[:1]),
            Subquery(own.filter(state=State.BACKOFF).order_by(F("due_at").asc(nulls_last=True), "index")[:1]),
        )
        ids = Job.objects.filter(id__in=many).values_list(next_to_run, flat=True)
        tasks += rows.filter(id__in=list(filter(None, ids)))
    return {task.job_id: task for task in tasks}


def format_progress(job: Job) -> str:
    counts = [f"{job.count(state):,} {word}" for state, word in _PROGRESS.items() if job.count(state)]
    return f"{format_count(job.size, job.behaviour.task_noun)}: {', '.join(counts)}." if counts else "No tasks yet."


def _format_awaited(awaited: list[Dependency]) -> str:
    if not awaited:
        return "The jobs that it depends on have just ended."
    listed = ", ".join(map(_format_dependency, awaited[:3]))
    more = f", and {format_count(len(awaited) - 3, 'more job')}" if len(awaited) > 3 else ""
    return f"Waiting for {listed}{more}."


def _format_dependency(dependency: Dependency) -> str:
    verb = {"success": "succeed", "failure": "fail", "any": "end"}[dependency.on]
    return f"job {dependency.parent_id} to {'finish stopping' if getattr(dependency, 'is_stopping', False) else verb}"
