"""Why a run, and each of its steps, is in its state."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from apps.jobs.models import Job
from apps.jobs.queries.reasons import Blocker, Explainer
from apps.workflows.models import UNFINISHED, UNSUCCESSFUL, Run, Step
from controlplane.core.parsing.units import format_count
from controlplane.core.scheduling.waiting import Reason

State = Step.State
_NAMED = 3


@dataclass(frozen=True, slots=True)
class StepStatus:
    step: Step
    state: str  # while it has a job that goes on, that job's
    reason: Reason
    job: Job | None  # None also once retention has deleted it
    blocker: Blocker | None = None


def ending_of(run: Run) -> tuple[str, str, str]:
    """The state, code and message of a run whose steps have all ended, and are stored so."""
    for state, code in ((State.FAILED, "step_failed"), (State.CANCELLED, "step_cancelled")):
        if count := run.counts.get(state):
            first = run.steps.filter(state=state).order_by("ended_at", "position").only("name", "state", "message")[0]
            return state, code, _end_of(first, count - 1)
    return Run.State.SUCCEEDED, "completed", _progress(run)


def _end_of(step: Step, others: int) -> str:
    also = f", as {'did' if step.state == State.FAILED else 'were'} {others:,} more" if others else ""
    return f"Step {step.name} {'failed' if step.state == State.FAILED else 'was cancelled'}{also}. {step.message}"


def _progress(run: Run) -> str:
    done = f"{run.counts.get(State.SUCCEEDED, 0):,} of {format_count(run.size, 'step')} succeeded"
    others = [f"{run.counts[state]:,} {state}" for state in (*UNSUCCESSFUL, State.SKIPPED) if run.counts.get(state)]
    return f"{', '.join([done, *others])}."


def brief_reason(run: Run) -> Reason:
    """From the run's row alone, for lists."""
    return Reason(run.end_code, run.end_message) if run.is_finished else Reason("running", _progress(run))


def reason_of(run: Run, statuses: Sequence[StepStatus]) -> Reason:
    if run.is_finished:
        return brief_reason(run)
    sentences = [_progress(run)]
    if failed := [status.step for status in statuses if status.step.state == State.FAILED]:
        sentences.append(_end_of(failed[0], len(failed) - 1))
    if active := [status for status in statuses if _is_under_way(status.step)]:
        others = f" and {len(active) - 1:,} more are" if active[1:] else " is"
        sentences.append(f"Step {active[0].step.name}{others} under way: {active[0].reason.message}")
    return Reason("running", " ".join(sentences))


def _is_under_way(step: Step) -> bool:
    return bool(step.state == State.RUNNING or step.due_at or step.full_queue)


def step_statuses(run: Run, now: datetime) -> list[StepStatus]:
    """In the workflow's order, with a number of queries that does not grow with the steps."""
    steps = list(run.steps.order_by("position").defer("spec"))
    jobs = Job.objects.filter(id__in=[step.job for step in steps if step.job]).defer("params").in_bulk()
    going_on = [jobs[step.job] for step in steps if step.state == State.RUNNING and step.job in jobs]
    of_jobs = Explainer(now).statuses(going_on) if going_on else {}
    found = []
    for step in steps:
        job = jobs.get(step.job)
        if job and job.pk in of_jobs:
            # The run goes on only once the job is over and the scheduler has heard of it.
            state, reason = State.RUNNING if job.is_finished else job.state, of_jobs[job.pk].reason
        else:
            state, reason = step.state, _own_reason(step)
        found.append(
            StepStatus(step, state, reason, job, of_jobs[job.pk].blocker if job and job.pk in of_jobs else None)
        )
    return found


def _own_reason(step: Step) -> Reason:
    if step.code or step.state not in UNFINISHED:
        return Reason(step.code, step.message)
    if not (awaited := sorted(step.after.keys() - step.ends.keys())):
        return Reason("starting", "The scheduler is about to submit its job.")
    more = f" and {len(awaited) - _NAMED:,} more" if awaited[_NAMED:] else ""
    return Reason(
        "dependency", f"It waits for {'steps' if awaited[1:] else 'step'} {', '.join(awaited[:_NAMED])}{more}."
    )
