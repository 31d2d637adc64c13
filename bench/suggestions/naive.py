"""Advice from the plain counts. It shows that the misleading workloads do mislead."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import pairwise
from statistics import fmean, median
from typing import Any

from controlplane.core.outcomes import Outcome
from controlplane.core.policy.keys import RULES
from controlplane.core.policy.resolution import Policy
from controlplane.core.suggestions.history import History

_ENOUGH = 20


def advise(history: History, policy: Policy) -> Iterator[Mapping[str, Any]]:
    retries = [pair for task in history.tasks for pair in pairwise(task.steps)]
    cured = {step.cause for step, retry in retries if retry.is_success}
    for cause, count in Counter(step.cause for step, _ in retries).items():
        if cause and cause not in cured and count >= _ENOUGH:
            yield {RULES: [{**history.examples[cause].conditions, "action": "fail"}]}
    if len(retries) >= _ENOUGH:
        key = "retry.reput" if policy["retry.reput"] else "retry.local"
        last = [task.is_cured for task in history.tasks if len(task.steps) > policy[key]]
        if last.count(False) >= _ENOUGH / 2 and fmean(last) >= 0.2:
            yield {key: policy[key] + 1}
        middle = median(step.delay for step, _ in retries)
        early, late = ([r.is_success for step, r in retries if (step.delay > middle) == side] for side in (False, True))
        if late and fmean(late) > 1.5 * fmean(early) + 0.05:
            yield {"backoff.base": 4 * policy["backoff.base"]}
    if took := sorted(run.took for run in history.successes):
        timeout = round(2 * took[len(took) * 99 // 100], -1)
        if sum(run.took > 2 * timeout and run.outcome != Outcome.SUCCEEDED for run in history.runs) >= 3:
            yield {"attempt.timeout": timeout}
