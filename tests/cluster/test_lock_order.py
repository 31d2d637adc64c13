"""A request that locks jobs in several steps must not deadlock with one that takes them in the order of their ids."""

import os
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.support.waiting import until

pytestmark = pytest.mark.skipif(os.environ.get("TEST_DATABASE") != "postgresql", reason="SQLite has one lock")

UNPLACEABLE = {"app": "script", "params": {"script": "true"}, "requires": {"labels": {"absent": "yes"}}}
LARGE = UNPLACEABLE | {"array": {"items": [{}] * 2001}}
LOCK = "SELECT 1 FROM jobs_job WHERE id = %s FOR NO KEY UPDATE"


def cancel(*jobs):
    for job in jobs:
        job.api.post(f"{job.path}cancel/")


def post_between_locks(cluster, first, second, path, body):
    """In a deadlock, PostgreSQL would fail either the request or the second lock."""
    with ThreadPoolExecutor(1) as pool, psycopg.connect(cluster.env["MULLIGAN_DATABASE_URL"]) as other:
        other.execute(LOCK, [first.id])
        blocked = f"SELECT 1 FROM pg_locks WHERE {other.info.backend_pid} = ANY(pg_blocking_pids(pid))"
        answer = pool.submit(cluster.api.post, path, body)
        until(lambda: answer.done() or cluster.query(blocked), "the request to wait or end")
        other.execute(LOCK, [second.id])
    return answer.result()


def test_a_retry_that_moves_a_large_dependant_with_another_parent(cluster):
    first, second = cluster.post(UNPLACEABLE), cluster.post(UNPLACEABLE)
    large = cluster.post(LARGE | {"depends_on": [{"job": first.id}, {"job": second.id}]})
    cancel(first, second), large.wait("failed")
    retried = post_between_locks(cluster, first, second, f"{second.path}retry/", {"latest": True, "dependants": True})
    assert (retried["state"], retried["dependants"]["matched"]) == ("pending", 1)
    cancel(second)


def test_a_bulk_retry_of_a_small_job_and_a_large_one(cluster):
    cancel(small := cluster.post(UNPLACEABLE), large := cluster.post(LARGE))
    retry = {"action": "retry", "latest": True, "filter": {"id": f"{small.id},{large.id}"}}
    action = f"jobs/actions/{post_between_locks(cluster, small, large, 'jobs/actions/', retry)['id']}/"
    until(lambda: cluster.api.get(action)["finished_at"], "the scheduler to do the rest")
    assert [job.read()["state"] for job in (small, large)] == ["pending"] * 2
    cancel(small, large)
