import pytest

from controlplane.core.policy.keys import KEYS
from controlplane.core.policy.resolution import Layer, resolve, scopes_for, warnings


def test_scopes_run_from_global_down_the_tree_to_the_app():
    assert scopes_for("etl.nightly", "load") == ["global", "queue:etl", "queue:etl.nightly", "app:load"]


def test_each_key_resolves_by_itself_and_the_later_scope_wins():
    policy = resolve([Layer("global", {"retry.local": 1, "retry.reput": 2}), Layer("queue:a", {"retry.local": 5})])
    assert [(policy[key], policy.sources[key]) for key in ("retry.local", "retry.reput", "retry.lost")] == [
        (5, "queue:a"),
        (2, "global"),
        (3, "default"),
    ]


def test_null_overrides_an_inherited_limit():
    policy = resolve([Layer("global", {"attempt.timeout": 5}), Layer("job:1", {"attempt.timeout": None})])
    assert policy["attempt.timeout"] is None


def test_the_first_lock_leaves_later_scopes_no_say():
    later = Layer("queue:a", {"retry.local": 5, "retry.lost": 9}, ["retry.local"])
    policy = resolve([Layer("global", {"retry.local": 1}, ["retry.local", "retry.lost"]), later])
    assert (policy["retry.local"], policy["retry.lost"], policy.locks["retry.local"]) == (1, 3, "global")
    assert "retry.local is set here but has no effect: global locks it." in warnings(policy, later)


@pytest.mark.parametrize(
    ("values", "phrase"),
    [
        ({"retry.local": 1, "retry.reput": 2, "retry.combine": "local_only"}, "retry.reput (2) is ignored"),
        ({"retry.reput_queues": ["big"]}, "no task reaches big"),
        ({"retry.reput": 1, "retry.reput_queues": ["a", "b"]}, "no task reaches b"),
        ({"backoff.base": 7200}, "no wait is longer than 1 h"),
        ({"backoff.curve": "fixed", "backoff.factor": 3}, "no effect on a fixed curve"),
        ({"scheduling_backoff.interval": 5}, "while scheduling_backoff.enabled is off"),
    ],
)
def test_settings_that_cancel_each_other_are_warned_of(values, phrase):
    own = Layer("global", values)
    [warning] = warnings(resolve([own]), own)
    assert phrase in warning


def test_settings_that_agree_get_no_warning():
    own = Layer("global", {"retry.reput": 2, "retry.combine": "local_only", "retry.reput_queues": ["a"]})
    assert warnings(resolve([own]), own) == []


@pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)
def test_every_default_survives_the_form(key):
    assert key.read(key.kind.write(key.default)) == key.default
