"""What follows an attempt that did not succeed."""

from enum import StrEnum
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from controlplane.core.failures import backoff, celery_retries
from controlplane.core.failures.rulings import Ruling, ruling_on
from controlplane.core.outcomes import FAILURES, Outcome, Raised
from controlplane.core.parsing.units import LONGEST, MINUTE, format_count, format_duration, format_size
from controlplane.core.policy.keys import RULES
from controlplane.core.policy.resolution import Policy, most_runs, usable_reputs
from controlplane.core.policy.rules import Failure, Rule

# A replica that stayed up this long was healthy, so its backoff starts again.
STABLE_AFTER = 10 * MINUTE

_BUDGET_KEYS = ("retry.local", "retry.reput", "retry.combine", "retry.reput_queues")


class Action(StrEnum):
    """What a decision does with a task."""

    RETRY_LOCAL = "retry_local"
    REPUT = "reput"
    RETRY_FREE = "retry_free"
    RERUN = "rerun"
    RESTART = "restart"
    REPLACE = "replace"
    RESTART_GROUP = "restart_group"
    FAIL = "fail"
    FAIL_JOB = "fail_job"
    SUCCEED = "succeed"


FINAL = frozenset({Action.FAIL, Action.FAIL_JOB, Action.SUCCEED})


class Budgets(Struct, frozen=True, omit_defaults=True):
    """What a task has used, and what rules have granted it, since it was submitted or last retried by hand."""

    local: int = 0  # at its present placement
    reput: int = 0
    lost: int = 0
    free: int = 0
    by_code: int = 0  # a Celery task's own retries, which only its code limits
    failures: int = 0
    losses_in_a_row: int = 0
    free_in_a_row: int = 0
    memory: int = 0  # in place of requires.memory
    timeout_factor: float = 1
    probes: int = 0
    replacements: int = 0  # these two are of a whole group
    restarts: int = 0


class Decision(Struct, frozen=True):
    """What follows a failed attempt, with its reason and the policy values that it used."""

    action: Action
    reason: str
    queue: str
    spent: Budgets
    delay: float = 0
    ceiling: float = 0
    end_code: str = ""  # the job's reason code, when the action is to fail
    rule: str | None = None
    policy: dict[str, Any] = {}  # the values that the decision rests on
    matched_line: str = ""  # of the output, if the rule has a pattern


def decide(failure: Failure, spent: Budgets, policy: Policy, draw: float) -> Decision:
    """Choose what follows a failed attempt. `spent` does not count that attempt yet."""
    if failure.outcome not in FAILURES and failure.outcome != Outcome.LOST:
        return Decision(Action.RERUN, "Rerun at no cost: it was stopped, and did not fail.", failure.queue, spent)
    if failure.is_poll and failure.raised:
        after = failure.raised.after or 0
        reason = f"The chord's header has not finished, so Celery will look again; {_format_wait(after, after)}."
        return Decision(Action.RERUN, reason, failure.queue, spent, after, after)
    if failure.is_service and failure.ran_for >= STABLE_AFTER:
        spent = replace(spent, failures=0, losses_in_a_row=0, free_in_a_row=0)

    if ruling := ruling_on(failure, policy[RULES]):
        decision = _by_ruling(failure, spent, policy, ruling)
    elif failure.raised and failure.request == "celery_retry":
        return _as_celery_asks(failure, failure.raised, spent, policy, draw)
    elif failure.outcome == Outcome.LOST:
        decision = _after_loss(failure, spent, policy)
    else:
        decision = _by_budgets(failure, spent, policy)
    if decision.action in FINAL:
        return decision
    if failure.is_probe and failure.outcome in FAILURES:
        reason = "Rerun at no cost: it was a probe"
        decision = Decision(Action.RERUN, reason, failure.queue, replace(spent, probes=spent.probes + 1))
        if not ruling or ruling.after is None:
            return replace(decision, reason=f"{reason}.")

    spent = decision.spent
    return with_backoff(decision, spent.losses_in_a_row or spent.free_in_a_row or spent.failures, policy, draw, ruling)


def is_counted(outcome: str, decision: Decision) -> bool:
    """Whether the attempt counts toward its job's failure limits."""
    return outcome in FAILURES and decision.action not in (Action.SUCCEED, Action.RERUN)


def has_retry_left(spent: Budgets, policy: Policy) -> bool:
    return bool(spent.local < policy["retry.local"] or spent.reput < usable_reputs(policy))


def with_backoff(
    decision: Decision, position: int, policy: Policy, draw: float, ruling: Ruling | None = None
) -> Decision:
    if ruling and (after := ruling.after) is not None:
        reason = f"{decision.reason}; {_format_wait(after, after)}."
        return replace(decision, delay=after, ceiling=after, reason=reason)
    policy = ruling.backoff_policy(policy) if ruling else policy
    delay, ceiling = backoff.wait(policy, position, draw), backoff.ceiling(policy, position)
    reason = f"{decision.reason}; {_format_wait(delay, ceiling)}."
    used = decision.policy | {key: policy[key] for key in celery_retries.BACKOFF_KEYS}
    return replace(decision, delay=delay, ceiling=ceiling, reason=reason, policy=used)


def for_ready_driver(decision: Decision) -> Decision:
    """Turn a retry into a failure: a driver that was ready has lost what it knew, so it is not run again."""
    if decision.action in FINAL and (decision.rule or decision.end_code == "rule"):
        return decision
    return Decision(Action.FAIL, "A driver that has been ready is not retried.", decision.queue, decision.spent)


def as_celery_was_told(decision: Decision, failure: Failure) -> Decision:
    """For an attempt whose end Celery has seen, or was allowed to see. With no exception, it saw a success."""
    if not failure.raised:
        reason = "Celery had its result already, so it counts as a success."
        return Decision(Action.SUCCEED, reason, failure.queue, decision.spent)
    if decision.action in (Action.FAIL, Action.FAIL_JOB):
        return decision
    reason = "No retry follows: Celery was told that this failure is final."
    return Decision(Action.FAIL, reason, failure.queue, decision.spent, end_code="retries_exhausted")


def _as_celery_asks(failure: Failure, raised: Raised, spent: Budgets, policy: Policy, draw: float) -> Decision:
    """The code's own count applies. So does its wait, unless an operator has set the backoff."""
    spent = replace(spent, by_code=spent.by_code + 1, losses_in_a_row=0, free_in_a_row=0)
    queue, override = raised.queue or failure.queue, celery_retries.backoff_override(policy)
    reason = celery_retries.describe_request(spent.by_code, queue * (queue != failure.queue), raised.after, override)
    decision = Decision(Action.RETRY_FREE, reason, queue, spent)
    if failure.is_probe:  # its failure does not count toward limits
        decision = replace(decision, action=Action.RERUN, spent=replace(spent, probes=spent.probes + 1))
    own_wait = None if override else Ruling({}, "", after=raised.after)
    return with_backoff(decision, spent.by_code, policy, draw, own_wait)


def credited(decision: Decision, ruling: Ruling) -> Decision:
    """Say whose decision it is."""
    reason = f"{ruling.sentence} {decision.reason}"
    used = decision.policy | ruling.used
    return replace(decision, reason=reason, rule=ruling.name, policy=used, matched_line=ruling.line)


def _by_ruling(failure: Failure, spent: Budgets, policy: Policy, ruling: Ruling) -> Decision:
    action, queue, free = Action(ruling.rule["action"]), ruling.rule.get("queue", ""), policy["retry.free"]
    if action in FINAL:
        effect = {"fail": "The task fails.", "fail_job": "The whole job fails.", "succeed": "It counts as a success."}
        decision = Decision(action, effect[action], failure.queue, spent, end_code="rule")
    elif action == Action.RETRY_FREE and (spent.free < free or failure.is_service):
        spent = replace(spent, free=spent.free + 1, free_in_a_row=spent.free_in_a_row + 1, losses_in_a_row=0)
        reason = "Free restart" if failure.is_service else f"Free rerun {spent.free} of {free}"
        decision = Decision(action, reason, queue or failure.queue, spent, policy={"retry.free": free})
    elif action == Action.RETRY_FREE:
        decision = _by_budgets(failure, spent, policy, queue)
        decision = replace(decision, reason=f"Free reruns are used ({spent.free} of {free}). {decision.reason}")
    else:
        decision = _by_budgets(failure, spent, policy, queue, action)
    if decision.action not in FINAL:
        decision = _grown(decision, failure, policy, ruling.rule)
    return credited(decision, ruling)


def _grown(decision: Decision, failure: Failure, policy: Policy, rule: Rule) -> Decision:
    spent, reason = decision.spent, decision.reason
    if (wanted := int(failure.memory * rule.get("memory_factor", 1))) > failure.memory:
        spent = replace(spent, memory=max(failure.memory, min(wanted, failure.largest_memory)))
        reason += f"; memory {format_size(spent.memory)}" + (
            ", the most on any worker" if spent.memory < wanted else ""
        )
    if rule.get("timeout_factor", 1) > 1 and policy["attempt.timeout"]:
        spent = replace(spent, timeout_factor=min(spent.timeout_factor * rule["timeout_factor"], LONGEST))
        reason += f"; timeout {format_duration(timeout_for(spent, policy) or 0)}"
    return replace(decision, spent=spent, reason=reason)


def timeout_for(spent: Budgets, policy: Policy) -> float | None:
    timeout: float | None = policy["attempt.timeout"]
    return timeout and min(timeout * spent.timeout_factor, LONGEST)


def _by_budgets(
    failure: Failure, spent: Budgets, policy: Policy, queue: str = "", wanted: Action | None = None
) -> Decision:
    """`queue` and `wanted` are a rule's wishes."""
    spent = replace(spent, failures=spent.failures + 1, losses_in_a_row=0, free_in_a_row=0)
    if failure.is_service:
        places = {Action.RETRY_LOCAL: " on the same worker", Action.REPUT: " on another worker", None: ""}
        reason = f"Restart{places.get(wanted, '')} after {format_count(spent.failures, 'failure')} in a row"
        return Decision(wanted or Action.RESTART, reason, (wanted == Action.REPUT and queue) or failure.queue, spent)
    decision = _spend(failure, spent, policy, queue, may_stay=wanted != Action.REPUT)
    return replace(decision, policy={key: policy[key] for key in _BUDGET_KEYS})


def _spend(failure: Failure, spent: Budgets, policy: Policy, queue: str, may_stay: bool) -> Decision:
    local, reputs = policy["retry.local"], usable_reputs(policy)
    if may_stay and spent.local < local:
        spent = replace(spent, local=spent.local + 1)
        reason = f"Retry {spent.local} of {local} on the same worker"
        return Decision(Action.RETRY_LOCAL, reason, failure.queue, spent)

    used = [f"local retries used ({spent.local} of {local})"] if may_stay and (local or spent.local) else []
    if spent.reput < reputs:
        queues = policy["retry.reput_queues"] or [failure.queue]
        target = queue or queues[min(spent.reput, len(queues) - 1)]
        source = "" if queue else ", as retry.reput_queues says"
        place = "another worker" if target == failure.queue else f"queue {target}{source}"
        reason = ": ".join([f"Re-put {spent.reput + 1} of {reputs} to {place}", *used])
        return Decision(Action.REPUT, reason, target, replace(spent, local=0, reput=spent.reput + 1))

    if reputs != policy["retry.reput"]:
        used.append("retry.combine is local_only, so re-puts are ignored")
    elif reputs or spent.reput:
        used.append(f"re-puts used ({spent.reput} of {reputs})")
    none_allowed = f"the policy allows no {'retries' if may_stay else 're-puts'}"
    none_allowed += " besides those that the code asks for" if spent.by_code else ""
    reason = f"Gave up: {', '.join(used) or none_allowed}."
    return Decision(Action.FAIL, reason, failure.queue, spent, end_code="retries_exhausted")


def _after_loss(failure: Failure, spent: Budgets, policy: Policy) -> Decision:
    spent = replace(spent, lost=spent.lost + 1, losses_in_a_row=spent.losses_in_a_row + 1, free_in_a_row=0)
    if failure.is_service:
        return Decision(Action.RESTART, "Restart after a lost worker", failure.queue, spent)
    allowed = policy["retry.lost"]
    used = {"retry.lost": allowed}
    if spent.lost <= allowed:
        reason = f"Rerun {spent.lost} of {allowed} after a lost worker"
        return Decision(Action.RERUN, reason, failure.queue, spent, policy=used)
    reason = f"Gave up: its worker was lost {format_count(spent.lost, 'time')}, and retry.lost is {allowed}."
    return Decision(Action.FAIL, reason, failure.queue, spent, end_code="lost_too_often", policy=used)


def _format_wait(delay: float, ceiling: float) -> str:
    if not ceiling:
        return "no wait"
    return f"wait {format_duration(delay)}" + ("" if delay == ceiling else f" of up to {format_duration(ceiling)}")


def describe_policy(policy: Policy, of_celery: bool = False) -> str:
    """What the policy does to a task that always fails."""
    count, words = len(policy[RULES]), _budgets_in_words(policy)
    if of_celery:
        others = f"After any other failure: {words[0].lower()}{words[1:]}"
        others = others if most_runs(policy) > 1 else "Any other failure ends the task."
        words = f"A Celery task is retried as often as its code asks, {celery_retries.describe_waits(policy)}. {others}"
    return words + (f" {format_count(count, 'rule')} may decide otherwise." if count else "")


def _budgets_in_words(policy: Policy) -> str:
    runs, placements = most_runs(policy), usable_reputs(policy) + 1
    if runs == 1:
        return "One run, with no retries: the first failure ends the task."
    where = "one worker" if placements == 1 else f"{placements:,} workers"
    waiting = backoff.total_ceiling(policy, runs - 1)
    if not waiting:
        return f"Up to {runs:,} runs on {where}, with no wait between them."
    bound = "" if policy["backoff.jitter"] == "none" else "at most "
    return f"Up to {runs:,} runs on {where}; gives up after {bound}{format_duration(waiting)} of waiting."
