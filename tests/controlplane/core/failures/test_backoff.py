import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from controlplane.core.failures import backoff
from controlplane.core.parsing.units import LONGEST
from controlplane.core.policy.resolution import Layer, resolve


def policy(**values):
    return resolve([Layer("global", {f"backoff.{name}": value for name, value in values.items()})])


@pytest.mark.parametrize(("curve", "waits"), [("exponential", [2, 4, 8]), ("linear", [1, 2, 3]), ("fixed", [1, 1, 1])])
def test_curves_from_a_base_of_one_second(curve, waits):
    assert [backoff.wait(policy(curve=curve, jitter="none"), n, 0.3) for n in (1, 2, 3)] == waits


@pytest.mark.parametrize(("failures", "ceiling"), [(3, 8), (50, 3600)], ids=["on the curve", "at the cap"])
@pytest.mark.parametrize(("jitter", "least"), [("full", 0), ("equal", 0.5)])
def test_jitter_spreads_waits_over_its_whole_range(jitter, least, failures, ceiling):
    draws = random.Random(1)
    shares = [backoff.wait(policy(jitter=jitter), failures, draws.random()) / ceiling for _ in range(1000)]
    tenths = [int((share - least) / (1 - least) * 10) for share in shares]
    assert all(least <= share < 1 for share in shares)
    assert all(70 <= tenths.count(tenth) <= 130 for tenth in range(10))


@pytest.mark.parametrize("failures", [5000, 10**12])
def test_no_count_of_failures_overflows(failures):
    assert backoff.ceiling(policy(), failures) == 3600
    assert backoff.ceiling(policy(max=None), failures) == LONGEST
    assert backoff.ceiling(policy(base=0), failures) == 0


@given(
    st.builds(
        policy,
        curve=st.sampled_from(["exponential", "linear", "fixed"]),
        base=st.sampled_from([0, 0.000001, 0.25, 1, 7200]),
        factor=st.sampled_from([1, 1.01, 2, 1000]),
        max=st.sampled_from([None, 0, 10, 3600]),
    ),
    st.integers(0, 300),
)
def test_the_total_is_the_sum_of_the_ceilings(chosen, retries):
    expected = sum(backoff.ceiling(chosen, n) for n in range(1, retries + 1))
    assert backoff.total_ceiling(chosen, retries) == pytest.approx(expected)
