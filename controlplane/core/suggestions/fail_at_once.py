"""Causes that retries never cure."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from controlplane.core.failures.retry import Action
from controlplane.core.parsing.units import DAY, HOUR, MINUTE, format_count, format_hours
from controlplane.core.policy import rules
from controlplane.core.policy.resolution import Policy
from controlplane.core.suggestions.advice import Advice, Fact, Kind, fact, percent, saving
from controlplane.core.suggestions.estimates import most_after_none
from controlplane.core.suggestions.history import FailingTask, History, Step

# The highest rates of cure that the evidence may leave open.
MOST_OF_TASKS = 0.08
MOST_OF_OCCASIONS = 0.25
_LEAST_COST = MINUTE
_LONGEST_OUTAGE = 3 * DAY


def uncured(history: History, policy: Policy, workloads: int) -> dict[int, list[FailingTask]]:
    """The causes with enough tasks that were retried to the end in vain, and none that was cured."""
    retried = _retried_in_vain(history, policy)
    cured, questions = history.cured_causes, _questions(history, workloads)
    return {
        cause: tasks
        for cause, tasks in retried.items()
        if cause not in cured
        and most_after_none(len(tasks), questions) <= MOST_OF_TASKS
        and most_after_none(history.count_occasions(task.failed_at for task in tasks), questions) <= MOST_OF_OCCASIONS
        and _is_lasting(history, tasks)
    }


def advise(history: History, policy: Policy, workloads: int) -> Iterator[Advice]:
    cured = [history.examples.get(cause) for cause in history.cured_causes]
    for cause, tasks in uncured(history, policy, workloads).items():
        if not (example := history.examples.get(cause)):
            continue
        rule = {**example.conditions, "action": Action.FAIL.value}
        # A rule is coarser than a cause, and must not also catch failures that retries do cure.
        if any(other is None or rules.first_match([rule], other.failure) for other in cured):
            continue
        retries = [step for task in tasks for step in _after(task, cause)]
        delayed = sum(task.steps[-1].ended - task.steps[-1 - len(_after(task, cause))].ended for task in tasks)
        if delayed < _LEAST_COST:
            continue
        wasted, (first, last) = sum(step.took for step in retries), history.period
        occasions = history.count_occasions(task.failed_at for task in tasks)
        of_tasks, of_occasions = (most_after_none(n, _questions(history, workloads)) for n in (len(tasks), occasions))
        yield Advice(
            Kind.FAIL_AT_ONCE,
            f"Fail at once on {example.label}",
            f"Retries of this cause never succeeded (0 of {len(retries):,}): fail at once, and save "
            f"{saving(wasted / history.task_share, last - first)}.",
            (
                fact(
                    f"{len(tasks):,} tasks with this cause were retried and failed all the same, on {occasions:,} "
                    f"separate occasions. Their retries ran for {format_hours(wasted)}.",
                    (task.job for task in tasks),
                ),
                *_still_open(history, cause),
            ),
            f"A rare cure may not have shown yet: in up to {percent(of_tasks)} of tasks, or up to "
            f"{percent(of_occasions)} if tasks that fail together count as one. Longer waits were not tried, "
            "and an outage of days would look the same.",
            {
                "tasks": len(tasks),
                "retries": len(retries),
                "occasions": occasions,
                "wasted_seconds": wasted,
                "cure_rate_at_most": of_occasions,
            },
            rule=rule,
            cause=cause,
            failure=example.failure,
        )


def _questions(history: History, workloads: int) -> int:
    """A cause that was seen only a few times could never pass, so it is not tested."""
    counts: defaultdict[int | None, int] = defaultdict(int)
    for task in history.tasks:
        counts[task.steps[0].cause] += 1
    return workloads * max(1, sum(most_after_none(count, 1) <= MOST_OF_TASKS for count in counts.values()))


def _retried_in_vain(history: History, policy: Policy) -> dict[int, list[FailingTask]]:
    found = defaultdict(list)
    for task in history.under(policy):
        if task.is_given_up:
            for cause in {step.cause for step in task.steps[:-1] if step.cause}:
                found[cause].append(task)
    return found


def _after(task: FailingTask, cause: int) -> Sequence[Step]:
    return task.steps[[step.cause for step in task.steps].index(cause) + 1 :]


def _is_lasting(history: History, tasks: Sequence[FailingTask]) -> bool:
    """A cause that began of late may be one long outage, and one that has stopped needs no rule."""
    first, last = history.period
    longest_gap = max(later.failed_at - earlier.failed_at for earlier, later in pairwise(tasks))
    has_lasted = tasks[-1].failed_at - tasks[0].failed_at >= min(_LONGEST_OUTAGE, (last - first) * 2 / 3)
    return has_lasted and last - tasks[-1].failed_at <= max(HOUR, 2 * longest_gap)


def _still_open(history: History, cause: int) -> list[Fact]:
    unknown = [task for task in history.tasks if not task.is_given_up and task.steps[-1].cause == cause]
    text = f"Not counted: {format_count(len(unknown), 'task')} with a retry to come, or cancelled before it."
    return [fact(text, (task.job for task in unknown))] if unknown else []
