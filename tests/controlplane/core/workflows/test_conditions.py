from itertools import product

import pytest

from controlplane.core.workflows.conditions import End, On, skip_for


@pytest.mark.parametrize(
    ("end", "on_success", "on_failure"),
    [
        ("succeeded", None, "condition_not_met"),
        ("failed", "upstream_failed", None),
        ("upstream_failed", "upstream_failed", None),
        ("cancelled", "upstream_cancelled", "upstream_cancelled"),
        ("upstream_cancelled", "upstream_cancelled", "upstream_cancelled"),
        ("condition_not_met", "condition_not_met", "condition_not_met"),
    ],
)
def test_each_condition_against_each_end(end, on_success, on_failure):
    skips = [skip_for({"a": on}, {"a": end}) for on in ("success", "failure", "any")]
    assert [skip and skip.code for skip in skips] == [on_success, on_failure, None]


def test_an_early_skip_has_the_code_that_it_would_have_in_the_end():
    early_skips = 0
    for first, second, first_end, second_end in product(On, On, End, End):
        after = {"a": first, "b": second}
        if early := skip_for(after, {"a": first_end}):
            early_skips += 1
            assert skip_for(after, {"a": first_end, "b": second_end}).code == early.code
    assert early_skips
