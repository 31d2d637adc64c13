import pytest
from msgspec.structs import replace

from controlplane.core.failures.retry import Budgets, decide, for_ready_driver
from controlplane.core.failures.rulings import ruling_on
from controlplane.core.outcomes import Outcome, Raised
from controlplane.core.parsing.errors import Invalid
from controlplane.core.policy.resolution import Layer, resolve, warnings
from controlplane.core.policy.rules import Failure, read_rules, title
from tests.controlplane.core.policy.test_rules import failure, policy, run


def raised(*classes, **fields):
    exception = Raised([*classes, "Exception", "BaseException"], **fields)
    return failure(Outcome.EXCEPTION, raised=exception, output=(b"", b"quota reached"))


RETRY, FAIL = raised("mulligan.Retry", action="retry"), raised("mulligan.Fail", action="fail")
THROTTLED = raised("shop.Throttled", "mulligan.Retry", action="retry", after=900)


def test_a_rule_matches_base_classes_and_nothing_but_exceptions():
    chosen = policy({"exceptions": "KeyError, OSError", "action": "retry_free"})
    made = run(chosen, raised("ConnectionError", "OSError"), raised("ValueError"), failure())
    assert [decision.rule for decision in made] == ["KeyError or OSError", None, None]


@pytest.mark.parametrize("other", [{"exit_codes": [1]}, {"signals": ["SIGKILL"]}, {"outcomes": ["exit"]}])
def test_a_rule_that_could_never_match_is_refused(other):
    with pytest.raises(Invalid) as refusal:
        read_rules([{"exceptions": ["OSError"], "action": "fail"} | other])
    assert f"0.{min(other)}" in str(refusal.value)


def test_a_rule_for_some_exceptions_hides_no_later_one_and_a_blanket_rule_does_not_hide_one_for_retry():
    rules = read_rules([{"exceptions": ["OSError"], "action": "fail"}, {"action": "fail"}])
    rules += read_rules([{"exceptions": [name], "action": "fail"} for name in ("Retry", "KeyError")])
    layer = Layer("global", {"retry.rules": rules})
    [warning] = warnings(resolve([layer]), layer)
    assert warning.startswith(f'Rule "{title(rules[3])}" is never reached')


def test_fail_ends_a_task_that_has_retries_left_even_as_a_probe_or_a_driver():
    decision = for_ready_driver(decide(replace(FAIL, is_probe=True), Budgets(), policy(retry_local=3), 0.5))
    assert (decision.action, decision.end_code, decision.rule) == ("fail", "rule", None)
    assert decision.reason == "The code asked for no retry. The task fails."


def test_retry_needs_no_policy_follows_the_backoff_and_is_bounded():
    made = run(policy(retry_free=2), RETRY, RETRY, RETRY)
    assert [(decision.action, decision.delay) for decision in made] == [
        ("retry_free", 2),
        ("retry_free", 4),
        ("fail", 0),
    ]
    assert made[0].reason == "The code asked for a retry. Free rerun 1 of 2; wait 2 s."
    assert made[2].reason.endswith("Free reruns are used (2 of 2). Gave up: the policy allows no retries.")


@pytest.mark.parametrize("is_probe", [False, True])
@pytest.mark.parametrize("after", [0, 900])
def test_the_wait_that_the_code_asks_for_is_exact(after, is_probe):
    asking = replace(raised("mulligan.Retry", action="retry", after=after), is_probe=is_probe)
    made = run(policy(retry_free=1, retry_local=1, backoff_jitter="full", backoff_max=10), asking, asking)
    assert [decision.delay for decision in made] == [after, after]


@pytest.mark.parametrize(
    ("conditions", "overrides"),
    [
        ({}, False),
        ({"outcomes": ["exception"]}, False),
        ({"exceptions": ["Exception", "builtins.BaseException"]}, False),
        ({"exceptions": ["Fail"]}, False),
        ({"output": "disk full"}, False),
        ({"exceptions": ["mulligan.Retry"]}, True),
        ({"exceptions": ["Exception", "Throttled"]}, True),
        ({"output": "quota"}, True),
    ],
)
def test_only_a_rule_that_singles_the_failure_out_overrides_the_code(conditions, overrides):
    [decision] = run(policy({"action": "fail"}, conditions | {"name": "ops", "action": "retry_free"}), THROTTLED)
    by_rule, by_code = (2, 'Rule "ops" matched, and overrides the code'), (900, "The code asked for a retry")
    assert (decision.delay, decision.reason.partition(".")[0]) == (by_rule if overrides else by_code)


@pytest.mark.parametrize(
    ("pattern", "output", "line"),
    [
        ("full", b"a\r\nb\r\n  disk \x1b[1mfull\x1b[0m now\r\nc", "disk full now"),
        (r"\nb.*\nc", b"a\nb 1\nc", "b 1"),
        ("stalled", b"10%\r20% stalled\r30%\n", "20% stalled"),
        ("full", b"x" * 5000 + b"full" + b"y" * 5000, f"…{'x' * 60}full{'y' * 235}…"),
        ("full", b"\x00\xff full", "\ufffd full"),
    ],
    ids=["colours", "several lines", "redrawn", "long", "not text"],
)
def test_a_ruling_has_the_line_that_its_pattern_matched(pattern, output, line):
    ended = Failure(Outcome.EXIT, "default", 1, output=(b"other", output))
    assert ruling_on(ended, [{"output": pattern, "action": "fail"}]).line == line
