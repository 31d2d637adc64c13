"""How the kinds of job differ. Other code asks `job.behaviour`, and does not compare `job.kind`."""

from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from apps.jobs.models.enums import JobKind, State
from controlplane.core.failures import groups, health, retry
from controlplane.core.failures.health import JobStats, Meter, Verdict
from controlplane.core.parsing.units import format_count
from controlplane.core.policy.resolution import Policy
from controlplane.core.progress import Progress
from controlplane.core.scheduling import lookahead

if TYPE_CHECKING:
    from apps.jobs.models.jobs import Job


class JobEnd(NamedTuple):
    state: str
    code: str
    message: str


class Behaviour:
    """The interface of a kind of job. The defaults suit a fixed number of independent tasks."""

    task_noun = "task"
    has_many_tasks = True
    # A task's row is made only when its turn comes. The job may then be huge, and its driver may add to it.
    makes_tasks_lazily = False
    # `tolerated_failures` applies, and each success is kept, even one that comes while the job is being stopped.
    tolerates_failures = False
    # A task that exits has failed, whatever its exit code.
    runs_until_stopped = False
    # Its size may change while it runs. Rows are made, and released, in batches.
    is_scalable = False
    # All tasks start at once, fail and restart as one, and share a checkpoint. See transitions/groups.py.
    runs_together = False

    def completion(self, job: "Job", last: JobEnd | None) -> JobEnd:
        """How the job ends when no work is left. `last` is how its latest task ended."""
        tasks = format_count(job.size, self.task_noun)
        if failed := job.count(State.FAILED):
            return self._completion_with_failures(job, failed, tasks)
        message = f"{job.size:,} of {tasks} succeeded." if job.size else "There were no tasks to run."
        return JobEnd(State.SUCCEEDED, "completed", message)

    def _completion_with_failures(self, job: "Job", failed: int, tasks: str) -> JobEnd:
        return JobEnd(State.FAILED, "rule", f"No replica is left: rules have failed {failed:,} of {tasks}.")

    def verdict(self, job: "Job", stats: JobStats, policy: Policy, now: datetime) -> Verdict | None:
        """The limit that ends the job now, if one does."""
        return health.judge(stats, policy)

    def meters(self, job: "Job", stats: JobStats, policy: Policy) -> list[Meter]:
        """How much of each of its limits the job has used."""
        return health.meters(stats, policy)

    def describe_policy(self, job: "Job", policy: Policy) -> str:
        return retry.describe_policy(policy, bool(job.definition.parsed.celery_task))

    def suits_lookahead(self, job: "Job", policy: Policy) -> bool:
        """Whether its attempts may be sent to a worker before a slot is free."""
        return False

    def progress(self, job: "Job", of_first_task: Progress | None) -> Progress | None:
        """How far the whole job has come, given what the latest attempt of task 0 has reported."""
        return of_first_task


class Single(Behaviour):
    has_many_tasks = False

    def completion(self, job: "Job", last: JobEnd | None) -> JobEnd:
        return last or super().completion(job, last)

    def suits_lookahead(self, job: "Job", policy: Policy) -> bool:
        return lookahead.suits_policy(policy, False)


class Array(Behaviour):
    makes_tasks_lazily = tolerates_failures = True

    def _completion_with_failures(self, job: "Job", failed: int, tasks: str) -> JobEnd:
        message = f"{failed:,} of {tasks} failed, and tolerated_failures is {job.tolerated_failures}."
        if failed <= health.tolerated(job.tolerated_failures, job.size):
            return JobEnd(State.SUCCEEDED, "completed", message)
        return JobEnd(State.FAILED, "failed_tasks", message)

    def suits_lookahead(self, job: "Job", policy: Policy) -> bool:
        return job.ever_ready and not (job.init_failures or job.max_running) and lookahead.suits_policy(policy, True)

    def progress(self, job: "Job", of_first_task: Progress | None) -> Progress | None:
        return Progress(job.count(State.SUCCEEDED, State.FAILED), None if job.is_open else job.size)


class Service(Behaviour):
    task_noun = "replica"
    runs_until_stopped = is_scalable = True

    def describe_policy(self, job: "Job", policy: Policy) -> str:
        return "A replica that exits is restarted with backoff, until a limit ends the job."

    def progress(self, job: "Job", of_first_task: Progress | None) -> Progress | None:
        return None


class Group(Behaviour):
    task_noun = "rank"
    runs_together = True

    def verdict(self, job: "Job", stats: JobStats, policy: Policy, now: datetime) -> Verdict | None:
        waited = (now - job.allocating_since).total_seconds() if job.allocating_since else None
        return (
            groups.too_many_failed(job.group_state.replacements, job.size, policy)
            or groups.waited_too_long(waited, policy)
            or health.past_deadline(stats.age, policy)
        )

    def meters(self, job: "Job", stats: JobStats, policy: Policy) -> list[Meter]:
        deadline = [meter for meter in health.meters(stats, policy) if meter.key == "limits.deadline"]
        return groups.meters(job.group_state.spent, job.size, policy) + deadline

    def describe_policy(self, job: "Job", policy: Policy) -> str:
        return groups.describe_policy(job.size, policy)


BEHAVIOURS: dict[str, Behaviour] = {
    JobKind.SINGLE: Single(),
    JobKind.ARRAY: Array(),
    JobKind.SERVICE: Service(),
    JobKind.GROUP: Group(),
}
