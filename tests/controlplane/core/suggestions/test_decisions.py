import random

import pytest

from bench.suggestions.simulation import Workload, history_of, simulate
from bench.suggestions.workloads import steady
from controlplane.core.outcomes import Outcome
from controlplane.core.parsing.units import HOUR, MINUTE
from controlplane.core.policy.resolution import Layer, resolve
from controlplane.core.policy.rules import Failure
from controlplane.core.suggestions import sampling
from controlplane.core.suggestions.estimates import effective_groups, grouped_error, most_after_none, wilson
from controlplane.core.suggestions.findings import examine
from controlplane.core.suggestions.history import CauseExample, FailingTask, History, Run, Step

RETRY, GIVE_UP = {"action": "retry_local"}, {"action": "fail", "used": {"retry.reput": 0}}
EXAMPLES = {1: CauseExample("exit 1", Failure(Outcome.EXIT, "q", 1), {"exit_codes": [1]})}


def advice(history, values=None, workloads=1):
    return examine(history, resolve([Layer("global", values or {"retry.local": 1})]), workloads).advice


def in_vain(count, every, last=GIVE_UP, also=()):
    """Tasks that fail twice, with a success of another task between each two."""
    moments = [number * every for number in range(count)]
    steps = [(Step(at, 30, "exit", 1, **RETRY), Step(at + 40, 30, "exit", 1, **last)) for at in moments]
    runs = [Run(0, at + 1, 30, "succeeded") for at in moments]
    return History(count * every, [*map(FailingTask, range(count), steps), *also], runs, examples=EXAMPLES)


def test_retries_that_never_succeeded_are_worth_a_rule_with_the_time_that_it_saves():
    [found] = advice(in_vain(412, 7 * 24 * HOUR / 412))
    assert found.summary == (
        "Retries of this cause never succeeded (0 of 412): fail at once, and save about 3.5 h of run time a week."
    )
    assert found.rule == {"exit_codes": [1], "action": "fail"}


def test_the_same_count_is_not_enough_in_one_burst_or_while_the_tasks_wait_or_after_one_cure():
    cured = FailingTask(0, (Step(0, 30, "exit", 1, **RETRY), Step(40, 30, "succeeded")))
    assert not advice(in_vain(412, 10))
    assert not advice(in_vain(412, HOUR / 3, last=RETRY))
    assert not advice(in_vain(412, HOUR / 3, also=[cured]))


def test_the_more_workloads_are_tested_the_more_evidence_each_needs():
    assert advice(in_vain(50, HOUR), workloads=1)
    assert not advice(in_vain(50, HOUR), workloads=100)
    assert advice(in_vain(100, HOUR), workloads=100)


def test_failures_with_no_success_between_them_are_one_occasion_for_longer():
    moments = [number * 30 * MINUTE for number in range(16)]
    assert History(0, [], []).count_occasions(moments) == 2
    assert History(0, [], [Run(0, at + 1, 1, "succeeded") for at in moments]).count_occasions(moments) == 16


def hanging(*others, **hung):
    quick = [Run(number, number * 1000, 60 + number % 180, "succeeded") for number in range(500)]
    long = [Run(n, n * 50_000, **{"took": 3 * HOUR, "outcome": "cancelled"} | hung) for n in range(6)]
    return History(600_000, [], [*quick, *long, *others])


def test_a_timeout_leaves_twice_the_slowest_success():
    [found] = advice(hanging())
    assert found.summary == (
        "99% of successes end within 3 min 57 s, and 6 attempts hung for 3 h or more: set attempt.timeout to 10 min."
    )
    assert advice(hanging(Run(0, 0, 14 * MINUTE, "succeeded")))[0].values == {"attempt.timeout": 30 * MINUTE}
    assert "lower attempt.timeout" in advice(hanging(outcome="timeout"), {"attempt.timeout": 3 * HOUR})[0].summary


@pytest.mark.parametrize(
    "history",
    [hanging(Run(0, 0, 2 * HOUR, "succeeded")), hanging(outcome=""), hanging(outcome="lost"), hanging(is_busy=True)],
    ids=["one slow success", "still running", "lost", "computing"],
)
def test_what_may_only_be_slow_is_no_hang(history):
    assert not advice(history)


def simulated(values, cause_of, size=1500, seed=1):
    workload = Workload("any", values, steady(cause_of))
    return advice(history_of(workload, simulate(workload, workload.policy_with(), size, seed)), values)


def test_the_forecast_of_one_more_retry_holds_the_truth_in_its_range():
    found = [simulated({"retry.reput": 1}, lambda a: int(a.luck < 0.3), 500, seed)[0].figures for seed in range(10)]
    assert sum(each["saved_at_least"] <= 0.7 * each["tasks"] <= each["saved_at_most"] for each in found) >= 8


def test_the_forecast_allows_for_the_hopeless_tasks_among_the_last():
    """The last retry saves 28% of those that come to it, and the next would save 18%."""
    [found] = simulated({"retry.local": 2}, lambda a: int(a.task < 0.1 or (a.task < 0.7 and a.luck < 0.45)), 1000)
    assert found.figures["saved"] / found.figures["tasks"] < 0.24


@pytest.mark.parametrize("barrier", [{"limits.process_failures": 2}, {"retry.reput_queues": ["big"]}])
def test_no_retry_is_suggested_that_a_limit_would_cut_off_or_that_history_does_not_stand_for(barrier):
    assert not simulated({"retry.reput": 1} | barrier, lambda a: int(a.luck < 0.3), 500)


@pytest.mark.parametrize(
    ("more", "is_suggested"),
    [
        ({}, True),
        ({"backoff.max": 16}, False),
        ({"limits.deadline": 60}, False),
        ({"retry.rules": [{"action": "retry_local", "delay": 8}]}, False),
    ],
)
def test_a_higher_base_is_suggested_only_where_it_would_lengthen_the_wait(more, is_suggested):
    values = {"retry.local": 1, "backoff.base": 8} | more
    found = simulated(values, lambda a: int(a.task < 0.2 and a.since_failure < 10), 600)
    assert ("longer_backoff" in [each.kind for each in found]) == is_suggested


def test_bounds_agree_with_the_textbook():
    assert most_after_none(300, 1) == pytest.approx(3 / 300, rel=0.01)
    assert wilson(0.5, 100, 1.96) == pytest.approx((0.4038, 0.5962), abs=1e-4)
    assert effective_groups([1000, 1, 1]) < 1.01 < effective_groups([5, 5, 5]) == 3
    assert grouped_error([(0, 1), (0, 1), (1, -1), (1, -1)]) == 4


def test_a_sample_holds_its_share_in_ranges_that_end_with_the_newest():
    source = random.Random(1)
    for _ in range(200):
        first, count, share = source.randrange(1, 10**6), source.randrange(1, 10**5), source.uniform(0.01, 1.2)
        ranges = sampling.stretches(first, last := first + count - 1, share)
        ends = [end for each in ranges for end in each]
        assert (ends, ends[0] >= first, ends[-1]) == (sorted(ends), True, last)
        assert sampling.covered(ranges, first, last) == pytest.approx(min(share, 1), abs=64 / count)
