"""Whether retries on the same worker only delay the re-put that cures the task."""

from collections.abc import Iterator
from itertools import pairwise

from controlplane.core.failures.retry import Action
from controlplane.core.outcomes import FAILURES
from controlplane.core.policy.resolution import Policy, usable_reputs
from controlplane.core.suggestions.advice import Advice, Kind, fact, percent, saving
from controlplane.core.suggestions.estimates import most_after_none, wilson, z_for
from controlplane.core.suggestions.fail_at_once import MOST_OF_OCCASIONS, MOST_OF_TASKS
from controlplane.core.suggestions.history import FailingTask, History, Step

LEAST_REPUT_RATE = 0.5


def has_cures(history: History) -> bool:
    return any(step.is_success for task in history.tasks for step in _following(task, Action.RETRY_LOCAL))


def advise(history: History, policy: Policy, workloads: int) -> Iterator[Advice]:
    if not (policy["retry.local"] and usable_reputs(policy)) or has_cures(history):
        return
    # Only a task that came to a re-put has had all its local retries.
    tasks = [task for task in history.under(policy) if _following(task, Action.RETRY_LOCAL)]
    tasks = [task for task in tasks if _following(task, Action.REPUT)]
    occasions = history.count_occasions(task.failed_at for task in tasks)
    of_tasks, of_occasions = most_after_none(len(tasks), workloads), most_after_none(occasions, workloads)
    if of_tasks > MOST_OF_TASKS or of_occasions > MOST_OF_OCCASIONS:
        return
    cured = [task for task in tasks if _following(task, Action.REPUT)[0].is_success]
    rate = len(cured) / len(tasks)
    if wilson(rate, occasions, z_for(workloads))[0] < LEAST_REPUT_RATE:
        return
    retries = [step for task in tasks for step in _following(task, Action.RETRY_LOCAL)]
    wasted, (first, last) = sum(step.took for step in retries), history.period
    yield Advice(
        Kind.NO_LOCAL_RETRIES,
        "Go straight to another worker",
        f"Retries on the same worker never succeeded (0 of {len(retries):,}), and {percent(rate)} of first re-puts "
        f"did: set retry.local to 0, and save {saving(wasted / history.task_share, last - first)}.",
        (
            fact(
                f"{len(tasks):,} tasks failed again on the same worker, on {occasions:,} separate occasions.",
                (task.job for task in tasks),
            ),
            fact(f"{len(cured):,} of them succeeded at once on another.", (task.job for task in cured)),
        ),
        f"A rare cure on the same worker may not have shown yet: in up to {percent(of_tasks)} of tasks, or up to "
        f"{percent(of_occasions)} if tasks that fail together count as one. Re-puts would come sooner, which matters "
        "if it was the wait that helped. If one worker is at fault, repairing it is better.",
        {"tasks": len(tasks), "retries": len(retries), "occasions": occasions, "wasted_seconds": wasted},
        {"retry.local": 0},
    )


def _following(task: FailingTask, action: Action) -> list[Step]:
    """The attempts that this action led to, and that ran to their own end."""
    ran = (step for before, step in pairwise(task.steps) if before.action == action)
    return [step for step in ran if step.is_success or step.outcome in FAILURES]
