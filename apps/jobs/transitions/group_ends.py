"""Records the ends of a group's attempts, and replaces a member, restarts the group or fails it."""

import random
from collections.abc import Sequence

import msgspec

from apps.jobs.models import Attempt, Job, State, Task
from apps.jobs.queries.evidence import Evidence
from apps.jobs.transitions import completion, groups
from apps.jobs.transitions.ends import AttemptEnd, matched_line, record_decision, remember_failure
from apps.jobs.transitions.start import note_ready
from apps.jobs.transitions.unit_of_work import NOT_WAITING, UnitOfWork
from controlplane.core.failures import groups as rules
from controlplane.core.failures.groups import MemberFailure
from controlplane.core.failures.retry import Action, Budgets, Decision
from controlplane.core.outcomes import Outcome


def finish_members(changes: UnitOfWork, job: Job, ends: Sequence[tuple[Task, AttemptEnd]]) -> None:
    """In the order in which they ended: the first failure after ready breaks the group, and the rest only follow."""
    for task, end in sorted(ends, key=lambda pair: pair[1].attempt.ended_at or changes.now):
        attempt = end.attempt
        task = changes.latest(task)
        if job.is_finished or task.state != State.RUNNING:
            if attempt.stop and attempt.outcome != Outcome.SUCCEEDED:  # it may have exited on being told why
                attempt.outcome = attempt.stop
            continue
        if attempt.ready_at:
            note_ready(changes, task)
        task.result, task.result_error = end.result, end.result_error
        if attempt.outcome == Outcome.SUCCEEDED:
            changes.move(task, State.SUCCEEDED, **NOT_WAITING)
            groups.note_gone(changes, job, task.index, end.progress, is_broken=False)
        else:
            _after_failure(changes, task, end)
    ended = [end.attempt for _, end in ends]
    if not job.is_finished and (first := groups.requeue_when_stopped(changes, job, ended)):
        revise_restart(changes, first, ended)  # the policy may have changed while the members stopped
    completion.review(changes, [job])


def _after_failure(changes: UnitOfWork, task: Task, end: AttemptEnd) -> None:
    job, attempt = task.job, end.attempt
    remember_failure(task, attempt)
    attempt.spent, attempt.draw = msgspec.to_builtins(job.group_state.spent), random.random()
    decision = _decide(changes, job, attempt)
    if decision.action != Action.REPLACE:
        groups.note_gone(changes, job, task.index, end.progress, is_broken=True)
    if decision.action == Action.FAIL_JOB:
        changes.move(task, State.FAILED, **NOT_WAITING)
        changes.end(job, State.FAILED, decision.end_code, f"{attempt.story(job)} {decision.reason}")
        return
    about = {"task_index": task.index, "attempt": attempt.number, "action": decision.action, "delay": decision.delay}
    changes.note(job, decision.action, f"{attempt.story(job)} {decision.reason}", **about, **matched_line(decision))
    if decision.action == Action.REPLACE:
        groups.replace(changes, task, decision.reason)
    else:
        job.change_group(broken_by=attempt.pk)
        groups.stop_members(changes, job, State.BACKOFF)


def revise_restart(changes: UnitOfWork, first: Task, unsaved: Sequence[Attempt] = ()) -> None:
    """Make the decision to restart again, from the same failure time and the same random draw."""
    job = first.job
    broken_by = job.group_state.broken_by or 0
    cause = next((attempt for attempt in unsaved if attempt.pk == broken_by), None) or job.attempts.get(id=broken_by)
    before, decision = cause.decision, _decide(changes, job, cause)
    if decision.action == Action.FAIL_JOB:
        changes.end(job, State.FAILED, decision.end_code, f"{cause.story(job)} {decision.reason}")
        return
    if before["delay"] != decision.delay:
        changes.note(job, "revised", f"The policy changed. {decision.reason}")
    groups.wait_to_restart(changes, first, cause)
    completion.review(changes, [job])


def _decide(changes: UnitOfWork, job: Job, attempt: Attempt) -> Decision:
    policy = changes.policy(job)
    ending = Evidence([(attempt, policy)] if attempt.raised else []).ending(attempt)  # no rule reads a program's output
    member_failure = MemberFailure(ending, bool(attempt.ready_at), attempt.is_driver, attempt.withheld)
    spent = msgspec.convert(attempt.spent, Budgets)
    decision = rules.decide(member_failure, spent, job.size, policy, attempt.draw)
    job.change_group(
        replacements=decision.spent.replacements, restarts=decision.spent.restarts, free=decision.spent.free
    )
    record_decision(changes, attempt, decision)
    return decision
