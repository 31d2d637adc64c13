"""A small part of `python -m bench.suggestions`, on a seed of its own."""

import pytest

from bench.suggestions.simulation import history_of, simulate
from bench.suggestions.trials import Judge
from bench.suggestions.workloads import CALL_FOR_ADVICE, CALL_FOR_NONE, MISLEADING, WORKLOADS
from controlplane.core.suggestions.findings import examine

SEED = 500
# Their histories can be those of workloads for which the advice is right. The docs say so.
UNDETECTABLE = ("for the last four days", "which look the same", "1 task in 400")


def named(workloads):
    return pytest.mark.parametrize("workload", workloads, ids=lambda workload: workload.name)


@named(CALL_FOR_ADVICE)
def test_the_advice_that_is_called_for_is_given_and_pays(workload):
    judge = Judge(workload, 1000)
    trial = judge.trial(1500, SEED, workloads=1)
    assert trial.verdict == "right"
    assert trial.cost.total < 0.97 * judge.cost().total


@named([*CALL_FOR_NONE, *(each for each in MISLEADING if not any(part in each.name for part in UNDETECTABLE))])
def test_no_harmful_advice_is_given_where_none_is_called_for(workload):
    assert Judge(workload, 1000).trial(1000, SEED, workloads=1).verdict == "right"


def test_thin_history_gives_nothing():
    for workload in WORKLOADS:
        policy = workload.policy_with()
        assert examine(history_of(workload, simulate(workload, policy, 30, SEED)), policy, 1).advice == ()
