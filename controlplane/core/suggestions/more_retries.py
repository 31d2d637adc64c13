"""Whether one more retry or re-put would save tasks that now run out of them.

Those tasks are the hardest, so the last retry's rate of success would promise too much. Instead, let each task have a
chance of its own, which may be 0. Whatever the mix, the number that succeed in each round then falls by a ratio that
never shrinks (Cauchy-Schwarz). So if two rounds saved a and then b, the next is expected to save at least b * b / a.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import exp, hypot, sqrt
from typing import NamedTuple

from controlplane.core.failures.retry import Action
from controlplane.core.outcomes import FAILURES, Outcome
from controlplane.core.policy.resolution import Policy, most_runs, usable_reputs
from controlplane.core.suggestions.advice import Advice, Fact, Kind, fact, percent
from controlplane.core.suggestions.estimates import effective_groups, grouped_error, z_for
from controlplane.core.suggestions.history import FailingTask, History

LEAST_SHARE_SAVED = 0.1
LEAST_TASKS = 10
LEAST_OCCASIONS = 6
_NEXT = {1: "A second", 2: "A third", 3: "A fourth"}


class _Budget(NamedTuple):
    key: str
    rounds: int
    action: Action  # that begins a round; a re-put's round includes its local retries
    noun: str


def advise(history: History, policy: Policy, workloads: int) -> Iterator[Advice]:
    if not (budget := _budget(policy)):
        return
    tasks = _old_enough(history.under(policy), history.now)
    rounds = [sum(step.action == budget.action for step in task.steps) for task in tasks]
    lost = [
        task.is_out_of_retries and n == budget.rounds and task.steps[-1].cause in history.cured_causes
        for task, n in zip(tasks, rounds, strict=True)
    ]
    last = [task.is_cured and n == budget.rounds for task, n in zip(tasks, rounds, strict=True)]
    before = [float(task.is_cured and n == budget.rounds - 1) for task, n in zip(tasks, rounds, strict=True)]
    occasions = history.occasions(task.failed_at for task in tasks)
    lost_on = Counter(occasion for occasion, is_lost in zip(occasions, lost, strict=True) if is_lost)
    lost_count, last_count, odds_error = sum(lost), sum(last), 0.0
    if min(lost_count, last_count) < LEAST_TASKS or effective_groups(lost_on.values()) < LEAST_OCCASIONS:
        return
    if budget.rounds == 1:  # the round before holds the first attempts that succeeded, which only the runs show
        firsts = Counter(run.outcome for run in history.runs if run.is_first)
        if not (failed := sum(firsts[outcome] for outcome in FAILURES)):
            return
        before, odds_error = [each + firsts[Outcome.SUCCEEDED] / failed for each in before], 1 / sqrt(failed)
    if (before_count := sum(before)) < 1:
        return
    last_rate = last_count / (last_count + lost_count)
    bound = last_count * last_count / before_count / lost_count
    # Each task's effect on the bound's logarithm (the delta method).
    parts = zip(before, last, lost, strict=True)
    influences = (2 * b / last_count - a / before_count - c / lost_count for a, b, c in parts)
    margin = exp(z_for(workloads) * hypot(grouped_error(zip(occasions, influences, strict=True)), odds_error))
    # The bound passes the last round's own rate only by chance, or where the rounds differ.
    share = min(bound, last_rate)
    low, high = share / margin, min(share * margin, last_rate + sqrt(last_rate * (1 - last_rate) / len(lost_on)), 1)
    if low < LEAST_SHARE_SAVED:
        return
    saved, least, most = (round(each * lost_count) for each in (share, low, high))
    next_one = _NEXT.get(budget.rounds, "One more")
    yield Advice(
        Kind.ONE_MORE_RETRY,
        f"Allow one more {budget.noun}",
        f"{next_one} {budget.noun} would probably save about {saved:,} of these {lost_count:,} failed tasks.",
        (
            fact(
                f"{lost_count:,} tasks ran out of retries with a cause that retries do cure, on {len(lost_on):,} "
                "separate occasions.",
                (task.job for task, is_lost in zip(tasks, lost, strict=True) if is_lost),
            ),
            fact(
                f"The last {budget.noun} saved {last_count:,} of the {last_count + lost_count:,} tasks that came "
                f"to it with such a cause ({percent(last_rate)}).",
                (task.job for task, is_last in zip(tasks, last, strict=True) if is_last),
            ),
            Fact(
                f"The round before it ended in success for {round(before_count):,} tasks. The estimate assumes that "
                "successes go on falling at that pace."
            ),
        ),
        f"It may be anywhere from {least:,} to {most:,}. No task has had that {budget.noun}, so this is a forecast. "
        "It is too high if what stopped these tasks lasts longer than what stopped the others.",
        {
            "tasks": lost_count,
            "occasions": len(lost_on),
            "saved": saved,
            "saved_at_least": least,
            "saved_at_most": most,
        },
        {budget.key: budget.rounds + 1},
    )


def _budget(policy: Policy) -> _Budget | None:
    limit = policy["limits.process_failures"]
    if limit and limit <= most_runs(policy):
        return None
    if reputs := usable_reputs(policy):
        # The last two rounds stand for the next only if all three run in the same queue.
        queues = policy["retry.reput_queues"]
        is_alike = not queues or (reputs > 1 and len(set(queues[min(reputs - 2, len(queues) - 1) :])) == 1)
        return _Budget("retry.reput", reputs, Action.REPUT, "re-put") if is_alike else None
    return _Budget("retry.local", local, Action.RETRY_LOCAL, "retry") if (local := policy["retry.local"]) else None


def _old_enough(tasks: Sequence[FailingTask], now: float) -> list[FailingTask]:
    """Cures end sooner than failures. So recent tasks are left out by their age, and not by whether they have ended."""
    took = sorted(task.steps[-1].ended - task.failed_at for task in tasks if task.is_out_of_retries)
    horizon = took[len(took) * 9 // 10] if took else 0
    return [task for task in tasks if task.failed_at <= now - horizon]
