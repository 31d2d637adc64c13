"""What follows when a group's member or driver does not succeed."""

import math
from fractions import Fraction

from msgspec import Struct
from msgspec.structs import replace

from controlplane.core.failures.health import Meter, Verdict
from controlplane.core.failures.retry import Action, Budgets, Decision, credited, with_backoff
from controlplane.core.failures.rulings import Ruling, ruling_on
from controlplane.core.outcomes import Outcome
from controlplane.core.parsing.units import format_count, format_duration
from controlplane.core.policy.keys import RULES
from controlplane.core.policy.resolution import Policy
from controlplane.core.policy.rules import Failure


class MemberFailure(Struct, frozen=True):
    """The failed attempt of a group's member or driver, as the decision sees it."""

    ending: Failure
    was_ready: bool
    is_driver: bool = False
    was_withheld: bool = False  # it had room, but its driver was not ready yet


def replacement_budget(size: int, policy: Policy) -> int:
    # Exact: in floating point, 0.29 x 100 is below 29.
    return math.floor(Fraction(str(policy["group.failed_fraction"])) * size)


def decide(member_failure: MemberFailure, spent: Budgets, size: int, policy: Policy, draw: float) -> Decision:
    ending, queue = member_failure.ending, member_failure.ending.queue
    if ending.outcome == Outcome.STOPPED or member_failure.was_withheld:
        if member_failure.was_ready:
            return Decision(Action.RESTART_GROUP, "All start again, at no cost: it did not fail.", queue, spent)
        return Decision(Action.REPLACE, "Replaced at no cost: it did not fail.", queue, spent)

    ruling = ruling_on(ending, [rule for rule in policy[RULES] if "exceptions" in rule])
    action, free = ruling and ruling.rule["action"], policy["retry.free"]
    if action in (Action.FAIL, Action.FAIL_JOB):
        decision = Decision(Action.FAIL_JOB, "The whole group fails.", queue, spent, end_code="rule")
    elif action == Action.RETRY_FREE and spent.free < free:
        spent = replace(spent, free=spent.free + 1)
        reason = f"All start again: free restart {spent.free} of {free}"
        decision = Decision(Action.RESTART_GROUP, reason, queue, spent, policy={"retry.free": free})
        decision = with_backoff(decision, spent.free, policy, draw, ruling)
    else:
        decision = _by_budgets(member_failure, spent, size, policy, draw, ruling)
        if action == Action.RETRY_FREE:
            decision = replace(decision, reason=f"Free restarts are used ({spent.free} of {free}). {decision.reason}")
    return credited(decision, ruling) if ruling else decision


def _by_budgets(
    member_failure: MemberFailure, spent: Budgets, size: int, policy: Policy, draw: float, ruling: Ruling | None
) -> Decision:
    queue = member_failure.ending.queue
    if not member_failure.was_ready:
        spent, budget = replace(spent, replacements=spent.replacements + 1), replacement_budget(size, policy)
        used = {"group.failed_fraction": policy["group.failed_fraction"]}
        if verdict := too_many_failed(spent.replacements, size, policy):
            return Decision(Action.FAIL_JOB, verdict.message, queue, spent, end_code=verdict.code, policy=used)
        reason = f"Replacement {spent.replacements} of {budget}: it was not ready yet, so the others go on."
        return Decision(Action.REPLACE, reason, queue, spent, policy=used)

    allowed = policy["group.restarts"]
    used = {"group.restarts": allowed}
    if spent.restarts >= allowed:
        left = f"its restarts are used ({spent.restarts} of {allowed})" if spent.restarts else "group.restarts is 0"
        code = "driver_failed" if member_failure.is_driver else "member_failed"
        reason = f"It had been ready, so the group is broken, and {left}."
        return Decision(Action.FAIL_JOB, reason, queue, spent, end_code=code, policy=used)
    spent = replace(spent, restarts=spent.restarts + 1)
    reason = f"It had been ready, so all start again: restart {spent.restarts} of {allowed}"
    decision = Decision(Action.RESTART_GROUP, reason, queue, spent, policy=used)
    return with_backoff(decision, spent.restarts, policy, draw, ruling)


def too_many_failed(failed: int, size: int, policy: Policy) -> Verdict | None:
    if failed <= (budget := replacement_budget(size, policy)):
        return None
    allows = f"group.failed_fraction {policy['group.failed_fraction']} allows {budget:,} in a group of {size:,}"
    return Verdict("too_many_failed_members", f"Stopped: {format_count(failed, 'failure')} before ready, and {allows}.")


def waited_too_long(waited: float | None, policy: Policy) -> Verdict | None:
    timeout = policy["group.allocation_timeout"]
    if waited is None or timeout is None or waited < timeout:
        return None
    late = f"it waited {format_duration(waited)} for room, and group.allocation_timeout is {format_duration(timeout)}"
    return Verdict("allocation_timeout", f"Stopped: {late}.")


def meters(spent: Budgets, size: int, policy: Policy) -> list[Meter]:
    return [
        Meter("group.failed_fraction", spent.replacements, replacement_budget(size, policy)),
        Meter("group.restarts", spent.restarts, policy["group.restarts"]),
    ]


def describe_policy(size: int, policy: Policy) -> str:
    replaced = f"Up to {format_count(replacement_budget(size, policy), 'replacement')} before ready."
    restarts = policy["group.restarts"]
    then = f"restarts all, up to {format_count(restarts, 'time')}" if restarts else "ends the job"
    return f"{replaced} A failure after ready {then}."
