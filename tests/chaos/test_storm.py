"""A short run of what scripts/chaos runs at length."""

import pytest

from tests.chaos import celery_faults, faults
from tests.chaos.storm import run_storm

pytestmark = pytest.mark.timeout(400)


def test_the_promises_hold_through_one_of_each_fault(seed):
    verdict = run_storm(seed, 1, jobs=160, faults=20, workflow_runs=20)
    assert not verdict.broken, verdict


def test_without_the_duplicate_check_the_harness_sees_attempts_start_twice(seed):
    verdict = run_storm(seed, 1, jobs=60, faults=2, sabotage=True, only=[faults.repeat_messages])
    assert "started twice" in verdict.broken


def test_a_celery_project_beside_other_jobs_loses_nothing_and_sees_each_failure_once(seed):
    only = [
        celery_faults.kill_intake,
        celery_faults.freeze_intake,
        celery_faults.kill_worker_in_a_hook,
        faults.freeze_worker,
    ]
    only += [faults.kill_leader, faults.drop_messages]
    verdict = run_storm(seed, 1, jobs=40, tasks=150, faults=10, only=only)
    assert not verdict.broken, verdict
