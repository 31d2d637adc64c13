"""Gives advice from one week of a workload, and judges it by the cost of the next week with and without it."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from bench.suggestions import naive
from bench.suggestions.simulation import Cost, Workload, cost, example, history_of, simulate
from controlplane.core.policy.keys import RULES
from controlplane.core.suggestions.findings import examine

Change = Mapping[str, Any]
_LEAST_GAIN = 0.005  # of the cost; a change that gains less is not worth making


class Trial(NamedTuple):
    verdict: str  # right, missed or wrong
    cost: Cost  # of the next week, if all the advice is followed
    is_naive_wrong: bool


class Judge:
    def __init__(self, workload: Workload, size: int) -> None:
        """`size` is the number of tasks in the week by which policies are compared."""
        self.workload, self._size = workload, size
        self._costs: dict[str, Cost] = {}

    def cost(self, *changes: Change) -> Cost:
        if (key := json.dumps(changes)) not in self._costs:
            policy = self.workload.policy_with(*changes)
            self._costs[key] = cost(self.workload, simulate(self.workload, policy, self._size, 0, is_next_week=True))
        return self._costs[key]

    def best(self) -> Change:
        """The cheapest of the single changes that advice could name, and of no change."""
        found = min(self._changes(), key=lambda change: self.cost(change).total)
        return found if self._helps(found) else {}

    def trial(self, size: int, seed: int, workloads: int) -> Trial:
        """Wrong is any advice that does not help. Right is the kind that is called for, or none where none is."""
        policy = self.workload.policy_with()
        history = history_of(self.workload, simulate(self.workload, policy, size, seed))
        given = examine(history, policy, workloads).advice
        changes = [{RULES: [advice.rule]} if advice.rule else advice.values for advice in given]
        if not all(map(self._helps, changes)):
            verdict = "wrong"
        else:
            verdict = "right" if self.workload.right in ("", *(advice.kind for advice in given)) else "missed"
        return Trial(verdict, self.cost(*changes), not all(map(self._helps, naive.advise(history, policy))))

    def _helps(self, change: Change) -> bool:
        return self.cost(change).total < self.cost().total * (1 - _LEAST_GAIN)

    def _changes(self) -> Iterator[Change]:
        policy = self.workload.policy_with()
        key = "retry.reput" if policy["retry.reput"] else "retry.local"
        yield from ({key: policy[key] + 1}, {"retry.local": 0})
        yield from ({"backoff.base": policy["backoff.base"] * times} for times in (2, 5, 15))
        yield from ({"attempt.timeout": seconds} for seconds in (60, 1800, 7200))
        yield from ({RULES: [{**example(self.workload, cause).conditions, "action": "fail"}]} for cause in (1, 2))
