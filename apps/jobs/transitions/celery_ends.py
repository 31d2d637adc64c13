"""How the attempts and jobs of Celery tasks end. Celery must see a failure only when it is final, and once."""

from collections.abc import Collection, Sequence

import msgspec
from django.db.models.functions import Length

from apps.jobs.models import Attempt, Job, State, TaskMessage, Wait
from apps.jobs.queries.evidence import Evidence, reads_output
from apps.jobs.queries.stats import job_stats
from apps.jobs.sql import bulk, rows, task_ends
from apps.jobs.transitions import expiry
from apps.jobs.transitions.ends import AttemptEnd
from apps.jobs.transitions.reported import EXCEPTION_FIELDS, set_exception
from apps.jobs.transitions.unit_of_work import UnitOfWork
from controlplane.core.failures.retry import FINAL, Action, Budgets, decide, is_counted
from controlplane.core.outcomes import Outcome, tell
from controlplane.core.parsing.values import storable
from controlplane.wire.messages import Judge

_LONGEST_PROBLEM = 2000


def judge(changes: UnitOfWork, asked: Sequence[tuple[Attempt, Judge]]) -> list[bool | None]:
    """Whether each exception is final; none where that cannot be known yet. A yes is stored, and binds."""
    tasks = changes.tasks_by_id([attempt.task_id for attempt, _ in asked])
    running = {task.pk for task in tasks if task.state == State.RUNNING or task.wait == Wait.SENT}
    verdicts: dict[int, bool | None] = {}
    final: list[tuple[Attempt, Judge]] = []
    for stored, request in asked:
        if stored.ended_at or stored.pk in verdicts:
            continue
        if stored.is_final:
            verdicts[stored.pk] = True
        elif stored.task_id in running and not changes.jobs[stored.job_id].is_finished:
            attempt = rows.copy(stored)
            set_exception(attempt, request.exception)
            verdicts[stored.pk] = verdict = _is_last(changes, rows.copy(attempt))
            if verdict:
                attempt.is_final = True
                final.append((attempt, request))
    bulk.update([attempt for attempt, _ in final], ["is_final", *EXCEPTION_FIELDS])
    task_ends.write([(storable(request.error), None, attempt.job_id) for attempt, request in final])
    return [verdicts.get(attempt.pk) for attempt, _ in asked]


def _is_last(changes: UnitOfWork, attempt: Attempt) -> bool | None:
    """Rehearses the attempt's end on copies."""
    job = rows.copy(changes.jobs[attempt.job_id])
    policy = changes.policy(job)
    if reads_output(policy) or job.behaviour.runs_together or attempt.is_driver:
        return None
    attempt.ready_at = attempt.ready_at or changes.now
    attempt.end(changes.now, Outcome.EXCEPTION)
    decision = decide(Evidence([]).ending(attempt, job), msgspec.convert(attempt.spent, Budgets), policy, 0)
    if decision.action in FINAL:
        return None if decision.action == Action.SUCCEED else True
    attempt.counted = is_counted(attempt.outcome, decision)
    job.ever_ready, job.process_failures = True, job.process_failures + attempt.counted
    limit = job.behaviour.verdict(job, job_stats(job, policy, changes.now, [attempt]), policy, changes.now)
    return None if limit and limit.code == "deadline" else limit is not None


def record(changes: UnitOfWork, ends: Sequence[AttemptEnd]) -> None:
    """Keep what the tasks have added to their finishes. A success changes only its job's row."""
    left, submitted = [], []
    for end in ends:
        attempt, told, job = end.attempt, end.task_end, changes.jobs[end.attempt.job_id]
        if told and told.is_settled and attempt.outcome != Outcome.SUCCEEDED:
            attempt.is_final = True
        if told and told.retry and not job.message_size:
            attempt.retry_envelope = storable(told.retry)
            submitted.append(attempt)
        if not job.is_unsettled or attempt.round != job.round:
            continue
        if told and told.has_new_expiry:
            expiry.renew(job, told.expires)
        if told and told.is_settled:
            job.is_unsettled = False
        elif (attempt.exception or (told and told.retry)) and not attempt.is_final:
            envelope = told.retry.encode() if told else b""
            job.message_size = len(envelope) or job.message_size
            left.append((storable(told.error) if told else "", envelope or None, job.pk))
    task_ends.write(left)
    bulk.update(submitted, ["retry_envelope"])


def keep_final_exception(attempt: Attempt) -> None:
    """An attempt whose exception was final ends with it, whatever befell it afterwards."""
    if attempt.is_final and attempt.exception and attempt.outcome not in (Outcome.EXCEPTION, Outcome.SUCCEEDED):
        attempt.detail = tell("After that", attempt.ending, attempt.detail)
        attempt.outcome, attempt.exit_code, attempt.signal = Outcome.EXCEPTION, None, ""
        attempt.started_at = attempt.started_at or attempt.assigned_at
        attempt.ready_at = attempt.ready_at or attempt.started_at


def settle(changes: UnitOfWork, job: Job, round_: int, worker: str, problem: str) -> None:
    """Record that a worker has carried out a settlement. One from before a retry by hand changes nothing."""
    if not (job.is_unsettled and job.is_over and job.round == round_):
        return
    job.is_unsettled, job.settler = False, ""
    if problem := storable(problem[:_LONGEST_PROBLEM]):
        message = f"Worker {worker} could not tell Celery everything about this end: {problem}"
    else:
        message = f"Worker {worker} told Celery of this end."
    changes.note(job, "settled", message, worker=worker, problem=problem)


def start_again(jobs: Collection[Job]) -> None:
    """For a retry by hand: the original message runs, and Celery must hear of the new end."""
    by_id = {job.pk: job for job in jobs if job.message_size}
    messages = TaskMessage.objects.filter(job__in=by_id)
    for job_id, size in messages.values_list("job", Length("envelope")):
        job = by_id[job_id]
        job.message_size, job.is_unsettled, job.settler = max(1, size), True, ""
    messages.update(retry_envelope=None, error="")
