import pytest
from msgspec.structs import replace

from controlplane.core.failures.retry import describe_policy, is_counted
from controlplane.core.outcomes import CELERY_RETRY, Outcome, Raised
from controlplane.core.policy.resolution import Layer, resolve
from tests.controlplane.core.policy.test_rules import failure, policy, run


def retry(*classes, after=600, **fields):
    raised = Raised([*classes, CELERY_RETRY, "Exception"], action="celery_retry", after=after, **fields)
    return failure(Outcome.EXCEPTION, raised=raised)


BARE, WITH_ERROR = retry(), retry("ConnectionError", "OSError")
STEADY = Layer("global", {"backoff.jitter": "none"})


def test_the_code_s_retries_are_bound_by_no_budget_and_spend_none():
    *own, first, second = run(policy(retry_free=1, retry_local=1), *[WITH_ERROR] * 5, failure(), failure())
    assert {(decision.action, decision.delay) for decision in own} == {("retry_free", 600)}
    assert own[2].reason == "The code asked for retry 3, and chose the wait; wait 10 min."
    assert all(is_counted(Outcome.EXCEPTION, decision) for decision in own)
    assert (first.action, first.delay, second.action) == ("retry_local", 2, "fail")


@pytest.mark.parametrize(
    ("layer", "why"),
    [
        (Layer("queue:mail", {"backoff.max": 60}), "backoff.max is set on queue mail"),
        (Layer("app:shop.send", {"backoff.base": 1}), "backoff.base is set on app shop.send"),
        (Layer("job:7", {"backoff.curve": "exponential"}), "backoff.curve is set on this job"),
        (Layer("global", {}, ["backoff.factor"]), "backoff.factor is locked on the global policy"),
    ],
)
def test_a_backoff_that_an_operator_has_set_replaces_the_code_s_wait_and_grows(layer, why):
    made = run(resolve([STEADY, layer]), BARE, BARE, BARE)
    assert [decision.delay for decision in made] == [2, 4, 8]
    assert (
        made[0].reason == f"The code asked for retry 1 after 10 min, but {why}, so the policy chose the wait; wait 2 s."
    )
    assert why in describe_policy(resolve([layer]), of_celery=True)


def test_an_unlocked_global_backoff_and_other_keys_leave_the_code_s_wait():
    chosen = resolve([Layer("global", {"backoff.max": 5}), Layer("queue:mail", {"retry.local": 2, "launch.delay": 1})])
    assert run(chosen, BARE)[0].delay == 600


@pytest.mark.parametrize(
    ("conditions", "actions"),
    [
        ({}, ["retry_free", "fail"]),
        ({"exceptions": ["Exception"]}, ["retry_free", "fail"]),
        ({"exceptions": ["OSError"]}, ["retry_free", "fail"]),
        ({"exceptions": ["KeyError"]}, ["retry_free", "retry_free"]),
        ({"exceptions": ["celery.Retry"]}, ["fail", "fail"]),
    ],
)
def test_any_rule_matches_a_retry_with_an_exception_but_a_bare_one_must_be_singled_out(conditions, actions):
    chosen = policy(conditions | {"action": "fail"})
    assert [run(chosen, asked)[0].action for asked in (BARE, WITH_ERROR)] == actions


def test_a_probe_s_retry_keeps_the_code_s_queue_and_wait_and_is_not_counted():
    [decision] = run(policy(), replace(retry(queue="slow"), is_probe=True))
    assert (decision.queue, decision.delay, is_counted(Outcome.EXCEPTION, decision)) == ("slow", 600, False)


def test_no_policy_touches_the_polling_of_a_chord():
    strict = policy({"exceptions": ["Retry"], "action": "fail"}).under(Layer("queue:a", {"backoff.base": 99}))
    [decision] = run(strict, replace(retry(after=1), is_poll=True))
    assert (decision.action, decision.delay, is_counted(Outcome.EXCEPTION, decision)) == ("rerun", 1, False)


def test_the_summary_allows_for_the_code_s_retries():
    own = "A Celery task is retried as often as its code asks, with the code's own waits."
    assert describe_policy(policy(), of_celery=True) == f"{own} Any other failure ends the task."
    assert describe_policy(policy(retry_local=1), True).startswith(f"{own} After any other failure: up to 2 runs")
