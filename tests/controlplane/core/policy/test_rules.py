import pytest

from controlplane.core.failures.retry import STABLE_AFTER, Budgets, decide
from controlplane.core.outcomes import Outcome
from controlplane.core.parsing.errors import BadValue, Invalid
from controlplane.core.policy.keys import KEYS
from controlplane.core.policy.resolution import Layer, resolve, warnings
from controlplane.core.policy.rules import Failure, first_match, read_rules

RULES = KEYS["retry.rules"]


def policy(*rules, **values):
    named = {key.replace("_", ".", 1): value for key, value in values.items()}
    return resolve([Layer("global", {"backoff.jitter": "none", "retry.rules": read_rules(list(rules))} | named)])


def failure(outcome=Outcome.EXIT, **fields):
    return Failure(outcome, "home", **({"exit_code": 1} if outcome == Outcome.EXIT else {}) | fields)


def run(chosen, *failures):
    spent, made = Budgets(), []
    for failed in failures:
        made.append(decide(failed, spent, chosen, 0.5))
        spent = made[-1].spent
    return made


KILLED = failure(Outcome.MEMORY, signal="SIGKILL", output=(b"", b"CUDA out of memory"))


@pytest.mark.parametrize(
    ("conditions", "matching", "other"),
    [
        ({}, failure(Outcome.LAUNCH_ERROR), failure(Outcome.LOST)),
        ({"outcomes": ["lost"]}, failure(Outcome.LOST), failure()),
        ({"exit_codes": [3, "64-70"]}, failure(exit_code=70), failure(exit_code=71)),
        ({"exit_codes": ["0-255"]}, failure(exit_code=0), failure(Outcome.LAUNCH_ERROR)),
        ({"signals": ["SIGKILL"]}, KILLED, failure(exit_code=137)),
        ({"output": "^done$"}, failure(output=(b"\xff\r\ndone\r\nmore", b"")), failure(output=(b"not done", b""))),
        ({"output": "é"}, failure(output=(b"", "é".encode())), failure(output=(b"", b""))),
        ({"outcomes": ["memory"], "exit_codes": [137], "output": "CUDA"}, KILLED, failure(exit_code=137)),
    ],
)
def test_all_conditions_must_hold(conditions, matching, other):
    rules = read_rules([conditions | {"action": "fail"}])
    assert (first_match(rules, matching), first_match(rules, other)) == (rules[0], None)


def test_a_pattern_that_would_backtrack_for_ever_does_not():
    rules = read_rules([{"output": "(a+)+$", "action": "fail"}])
    assert first_match(rules, failure(output=(b"a" * 65_000 + b"!",))) is None


@pytest.mark.parametrize(
    ("action", "actions"),
    [
        ("retry_local", "retry_local reput retry_local fail"),
        ("reput", "reput fail"),
        ("retry_free", "retry_free retry_free retry_local reput retry_local fail"),
        ("fail", "fail"),
        ("fail_job", "fail_job"),
        ("succeed", "succeed"),
    ],
)
def test_each_action_spends_its_own_budget(action, actions):
    chosen = policy({"name": "r", "action": action}, retry_local=1, retry_reput=1, retry_free=2)
    made = run(chosen, *[failure()] * len(actions.split()))
    assert [(decision.action, decision.rule) for decision in made] == [(name, "r") for name in actions.split()]


def test_free_reruns_back_off_by_their_own_count_and_the_rule_s_delay():
    chosen = policy({"exit_codes": [75], "action": "retry_free", "delay": "10s"}, retry_local=5)
    made = run(chosen, *(failure(exit_code=code) for code in (1, 75, 75, 1, 75)))
    assert [decision.delay for decision in made] == [2, 20, 40, 4, 20]


def test_memory_and_timeout_grow_only_when_their_rule_matches():
    rule = {"outcomes": ["memory"], "action": "retry_local", "memory_factor": 2, "timeout_factor": 3}
    chosen = policy(rule, retry_local=9, attempt_timeout=10)
    outcomes = [(Outcome.MEMORY, 100), (Outcome.LOST, 200), (Outcome.EXIT, 200), (Outcome.MEMORY, 200)]
    made = run(chosen, *(failure(outcome, memory=memory, largest_memory=300) for outcome, memory in outcomes))
    assert [(d.spent.memory, d.spent.timeout_factor) for d in made] == [(200, 3), (200, 3), (200, 3), (300, 9)]
    assert "memory 300 B, the most on any worker; timeout 90 s" in made[-1].reason


def test_a_replica_restarts_without_budgets_and_its_backoff_starts_again_once_it_was_stable():
    ran = [1, 1, STABLE_AFTER - 1, STABLE_AFTER]
    made = run(policy(retry_lost=0), *(failure(is_service=True, ran_for=seconds) for seconds in ran))
    assert [(decision.action, decision.delay) for decision in made] == [("restart", delay) for delay in (2, 4, 8, 2)]
    assert run(policy(retry_lost=0), failure(Outcome.LOST, is_service=True))[0].action == "restart"


def test_locked_rules_come_first_and_then_the_innermost():
    scopes = {"global": False, "queue:a": True, "queue:a.b": True, "app:x": False, "job:1": False}
    layers = [Layer(s, {"retry.rules": [{"name": s}]}, ["retry.rules"] * locked) for s, locked in scopes.items()]
    order = [rule["name"] for rule in resolve(layers)["retry.rules"]]
    assert order == ["queue:a", "queue:a.b", "job:1", "app:x", "global"]


def test_a_rule_is_read_as_people_type_it_and_reads_back():
    typed = '[{"action": "Reput", "signals": ["kill", 11], "exit_codes": "137, 64 - 70", "delay": "1m", "name": null}]'
    stored = [{"exit_codes": [137, "64-70"], "signals": ["SIGKILL", "SIGSEGV"], "action": "reput", "delay": 60}]
    assert RULES.read(typed) == RULES.read(RULES.kind.write(stored)) == stored


@pytest.mark.parametrize(
    ("rule", "advice"),
    [
        ({"action": None}, "needs an action"),
        ({"exit_code": 1}, 'Did you mean "exit_codes"'),
        ({"exit_codes": ["70-64"]}, "Give 64-70"),
        ({"exit_codes": [256]}, "255 or less"),
        ({"signals": ["SIGKIL"]}, 'Did you mean "SIGKILL"'),
        ({"outcomes": ["succeeded"]}, "not a choice"),
        ({"output": "(?<=a)b"}, "no look-around"),
        ({"output": "("}, "missing )"),
        ({"output": "x" * 1001}, "1 to 1,000"),
        ({"output": ".{1000}"}, "too complex"),
        ({"delay": "3s"}, "no retry follows fail"),
        ({"action": "reput", "memory_factor": 0.5}, "1 or more"),
    ],
)
def test_a_bad_rule_says_what_to_give(rule, advice):
    with pytest.raises(Invalid) as raised:
        read_rules([{"action": "fail"} | rule])
    assert advice in str(raised.value)


@pytest.mark.parametrize(("count", "advice"), [(101, "100 or fewer"), (20, "too complex")])
def test_too_many_rules_are_refused(count, advice):
    with pytest.raises(BadValue, match=advice):
        read_rules([{"action": "fail", "output": ".{100}"}] * count)


@pytest.mark.parametrize(
    ("values", "warning"),
    [
        ({"retry.rules": [{"action": "reput"}]}, "allows no re-puts"),
        ({"retry.rules": [{"action": "fail"}, {"name": "b", "action": "succeed"}]}, 'Rule "b" is never reached'),
        ({"retry.rules": [{"action": "retry_free", "timeout_factor": 2}]}, "attempt.timeout is not set"),
        ({"retry.local": 3, "limits.process_failures": 3}, "before a task has had its 4 runs"),
        ({"attempt.timeout": 60, "limits.deadline": 60}, "is never reached"),
    ],
)
def test_settings_that_cancel_each_other_are_named(values, warning):
    [found] = warnings(resolve([own := Layer("global", values)]), own)
    assert warning in found
