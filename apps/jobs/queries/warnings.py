"""What a job's owner should know, although it does not stop the job."""

from apps.jobs.models import Job, Task
from apps.jobs.queries.settlements import settlement_warnings
from apps.policies.queries import PolicyResolver
from controlplane.core.commands import placeholders
from controlplane.core.policy import unit_warnings


def submission_warnings(job: Job, resolver: PolicyResolver) -> list[str]:
    unfilled = [*placeholders.unfilled_in_job(job.name, job.tags, job.params)]
    unfilled += placeholders.unfilled_in_key(job.concurrency)
    return [*unit_warnings.of_needs(job.requires, job.driver), *unfilled, *resolver.warnings(job)]


def warnings_of(job: Job, resolver: PolicyResolver, only_task: Task | None = None) -> list[str]:
    """`only_task`, if the caller has read it, spares a query."""
    may_have_ignored = only_task.result_error if only_task else job.started_at
    ignored = _ignored_results(job) if may_have_ignored else []
    return submission_warnings(job, resolver) + ignored + settlement_warnings(job)


def _ignored_results(job: Job) -> list[str]:
    affected = job.tasks.filter(result_error__gt="")
    if (first := affected.order_by("index").values_list("index", "result_error").first()) is None:
        return []
    index, error = first
    if not job.behaviour.has_many_tasks and index == 0:
        return [f"Its result file was ignored, so its result is null: {error}"]
    whose = "the driver" if index < 0 else f"{job.behaviour.task_noun} {index}"
    if (count := affected.count()) == 1:
        return [f"The result file of {whose} was ignored, so its result is null: {error}"]
    return [f"{count:,} result files were ignored, so those results are null. That of {whose}: {error}"]
