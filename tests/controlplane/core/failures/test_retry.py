import pytest
from hypothesis import given
from hypothesis import strategies as st

from controlplane.core.failures.retry import Budgets, decide, describe_policy
from controlplane.core.outcomes import FAILURES, Outcome
from controlplane.core.policy.resolution import Layer, resolve
from controlplane.core.policy.rules import Failure


def policy(**retry):
    return resolve([Layer("global", {"backoff.jitter": "none"} | {f"retry.{k}": v for k, v in retry.items()})])


def decisions(chosen, outcomes):
    spent, queue, made = Budgets(), "home", []
    for outcome in outcomes:
        made.append(decide(Failure(outcome, queue), spent, chosen, 0.5))
        spent, queue = made[-1].spent, made[-1].queue
        if made[-1].action == "fail":
            break
    return made


ALWAYS = [Outcome.EXIT] * 100


@pytest.mark.parametrize(
    ("retry", "actions"),
    [
        ({}, "fail"),
        ({"local": 2}, "retry_local retry_local fail"),
        ({"reput": 2}, "reput reput fail"),
        ({"local": 1, "reput": 2}, "retry_local reput retry_local reput retry_local fail"),
        ({"local": 1, "reput": 2, "combine": "local_only"}, "retry_local fail"),
        ({"reput": 1, "combine": "local_only"}, "reput fail"),
    ],
)
def test_budgets_are_spent_in_order(retry, actions):
    assert [decision.action for decision in decisions(policy(**retry), ALWAYS)] == actions.split()


@given(st.integers(0, 6), st.integers(0, 6), st.lists(st.sampled_from(sorted(FAILURES)), min_size=49, max_size=49))
def test_every_placement_has_its_own_local_retries(local, reput, outcomes):
    made = decisions(policy(local=local, reput=reput), outcomes)
    assert len(made) == (local + 1) * (reput + 1)
    assert made[-1].end_code == "retries_exhausted"


def test_reputs_go_through_the_queues_and_the_last_repeats():
    made = decisions(policy(local=1, reput=3, reput_queues=["a", "b"]), ALWAYS)
    assert [decision.queue for decision in made] == ["home", "a", "a", "b", "b", "b", "b", "b"]


def test_the_wait_grows_across_placements():
    assert [decision.delay for decision in decisions(policy(local=1, reput=1), ALWAYS)] == [2, 4, 8, 0]


def test_losses_back_off_by_their_own_count_in_a_row_and_cost_no_retry():
    lost, failed = Outcome.LOST, Outcome.EXIT
    made = decisions(policy(local=2), [failed, lost, lost, failed, lost, lost])
    assert [decision.delay for decision in made] == [2, 2, 4, 4, 2, 0]
    assert made[-1].end_code == "lost_too_often"


def test_no_lost_reruns_means_at_most_once():
    assert [decision.action for decision in decisions(policy(lost=0, local=5), [Outcome.LOST])] == ["fail"]


def test_a_stopped_attempt_reruns_at_once_and_for_free():
    [decision] = decisions(policy(), [Outcome.STOPPED])
    assert (decision.action, decision.delay, decision.spent) == ("rerun", 0, Budgets())


def test_a_decision_says_why_and_keeps_the_values_that_it_used():
    jittery = resolve([Layer("global", {"retry.local": 1, "retry.reput": 2})])
    decision = decisions(jittery, ALWAYS)[1]
    assert decision.reason == "Re-put 1 of 2 to another worker: local retries used (1 of 1); wait 2 s of up to 4 s."
    assert decision.policy.items() >= {"retry.local": 1, "retry.reput": 2, "backoff.base": 1}.items()


@pytest.mark.parametrize(
    ("values", "sentence"),
    [
        ({}, "One run, with no retries: the first failure ends the task."),
        ({"retry.local": 1, "retry.reput": 2}, "Up to 6 runs on 3 workers; gives up after at most 62 s of waiting."),
        ({"retry.local": 3, "backoff.base": 0}, "Up to 4 runs on one worker, with no wait between them."),
    ],
)
def test_a_policy_in_words(values, sentence):
    assert describe_policy(resolve([Layer("global", values)])) == sentence
