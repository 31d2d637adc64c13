"""A short run of what scripts/chaos runs at length."""

import pytest

from tests.chaos import faults
from tests.chaos.storm import run_storm

pytestmark = pytest.mark.timeout(400)


def test_the_promises_hold_through_one_of_each_fault(seed):
    verdict = run_storm(seed, 1, jobs=200, faults=20)
    assert not verdict.broken, verdict


def test_without_the_duplicate_check_the_harness_sees_attempts_start_twice(seed):
    verdict = run_storm(seed, 1, jobs=60, faults=2, sabotage=True, only=[faults.repeat_messages])
    assert "started twice" in verdict.broken
