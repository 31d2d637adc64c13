"""What follows an attempt that did not succeed."""

from enum import StrEnum
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from controlplane.core import backoff
from controlplane.core.outcomes import FAILURES, Outcome
from controlplane.core.policy import Policy, usable_reputs
from controlplane.core.units import say_count, say_duration

_BACKOFF_KEYS = ("backoff.curve", "backoff.base", "backoff.factor", "backoff.max", "backoff.jitter")
_FAILURE_KEYS: tuple[str, ...] = ("retry.local", "retry.reput", "retry.combine", "retry.reput_queues", *_BACKOFF_KEYS)
_LOSS_KEYS = ("retry.lost", *_BACKOFF_KEYS)


class Action(StrEnum):
    RETRY_LOCAL = "retry_local"
    REPUT = "reput"
    RERUN = "rerun"
    FAIL = "fail"


class Failure(Struct, frozen=True):
    outcome: Outcome
    queue: str


class Budgets(Struct, frozen=True, omit_defaults=True):
    """What a task has used since it was submitted, or last retried by hand."""

    local: int = 0  # at its present placement
    reput: int = 0
    lost: int = 0
    failures: int = 0
    losses_in_a_row: int = 0


class Decision(Struct, frozen=True):
    action: Action
    reason: str
    queue: str
    spent: Budgets
    delay: float = 0
    ceiling: float = 0
    end_code: str = ""  # the job's reason code, when the action is to fail
    policy: dict[str, Any] = {}  # the values that the decision rests on


def decide(failure: Failure, spent: Budgets, policy: Policy, draw: float) -> Decision:
    """Choose what follows a failed attempt. `spent` does not count that attempt yet."""
    if failure.outcome in FAILURES:
        decision = _after_failure(failure, spent, policy)
        keys, position = _FAILURE_KEYS, decision.spent.failures
    elif failure.outcome == Outcome.LOST:
        decision = _after_loss(failure, spent, policy)
        keys, position = _LOSS_KEYS, decision.spent.losses_in_a_row
    else:
        return Decision(Action.RERUN, "Rerun at no cost: it was stopped, and did not fail.", failure.queue, spent)

    decision = replace(decision, policy={key: policy[key] for key in keys})
    if decision.action == Action.FAIL:
        return decision
    delay, ceiling = backoff.wait(policy, position, draw), backoff.ceiling(policy, position)
    return replace(decision, delay=delay, ceiling=ceiling, reason=f"{decision.reason}; {_say_wait(delay, ceiling)}.")


def _after_failure(failure: Failure, spent: Budgets, policy: Policy) -> Decision:
    spent = replace(spent, failures=spent.failures + 1, losses_in_a_row=0)
    local, reputs = policy["retry.local"], usable_reputs(policy)
    if spent.local < local:
        spent = replace(spent, local=spent.local + 1)
        reason = f"Retry {spent.local} of {local} on the same worker"
        return Decision(Action.RETRY_LOCAL, reason, failure.queue, spent)

    used = [f"local retries used ({spent.local} of {local})"] if local or spent.local else []
    if spent.reput < reputs:
        queues = policy["retry.reput_queues"] or [failure.queue]
        queue = queues[min(spent.reput, len(queues) - 1)]
        place = "another worker" if queue == failure.queue else f"queue {queue}, as retry.reput_queues says"
        reason = ": ".join([f"Re-put {spent.reput + 1} of {reputs} to {place}", *used])
        return Decision(Action.REPUT, reason, queue, replace(spent, local=0, reput=spent.reput + 1))

    if reputs != policy["retry.reput"]:
        used.append("retry.combine is local_only, so re-puts are ignored")
    elif reputs or spent.reput:
        used.append(f"re-puts used ({spent.reput} of {reputs})")
    reason = f"Gave up: {', '.join(used) or 'the policy allows no retries'}."
    return Decision(Action.FAIL, reason, failure.queue, spent, end_code="retries_exhausted")


def _after_loss(failure: Failure, spent: Budgets, policy: Policy) -> Decision:
    spent = replace(spent, lost=spent.lost + 1, losses_in_a_row=spent.losses_in_a_row + 1)
    allowed = policy["retry.lost"]
    if spent.lost <= allowed:
        return Decision(Action.RERUN, f"Rerun {spent.lost} of {allowed} after a lost worker", failure.queue, spent)
    reason = f"Gave up: its worker was lost {say_count(spent.lost, 'time')}, and retry.lost is {allowed}."
    return Decision(Action.FAIL, reason, failure.queue, spent, end_code="lost_too_often")


def _say_wait(delay: float, ceiling: float) -> str:
    if not ceiling:
        return "no wait"
    return f"wait {say_duration(delay)}" + ("" if delay == ceiling else f" of up to {say_duration(ceiling)}")


def most_runs(policy: Policy) -> int:
    return int(policy["retry.local"] + 1) * (usable_reputs(policy) + 1)


def in_words(policy: Policy) -> str:
    """What the policy does to a task that always fails."""
    runs, placements = most_runs(policy), usable_reputs(policy) + 1
    if runs == 1:
        return "One run, with no retries: the first failure ends the task."
    where = "one worker" if placements == 1 else f"{placements:,} workers"
    waiting = backoff.total_ceiling(policy, runs - 1)
    if not waiting:
        return f"Up to {runs:,} runs on {where}, with no wait between them."
    bound = "" if policy["backoff.jitter"] == "none" else "at most "
    return f"Up to {runs:,} runs on {where}; gives up after {bound}{say_duration(waiting)} of waiting."
