"""What concurrency keys cost: the jobs that have one, and the jobs beside a large backlog of them."""

import time
from collections.abc import Iterable
from typing import Any

from bench.common import JOBS
from bench.ours import RATE, await_jobs, paused, running, submit
from tests.support.cluster import Cluster, Seed

BACKLOG = 100_000
_BULK = 10_000
_IN_TURN = 500


def submit_keyed(cluster: Cluster, keys: Iterable[object], **job: Any) -> list[int]:
    jobs, ids = [{"app": "true", "concurrency": {"key": f"customer-{key}"}} | job for key in keys], []
    for start in range(0, len(jobs), _BULK):
        ids += cluster.api.post("jobs/bulk/", {"jobs": jobs[start : start + _BULK]})["ids"]
    return ids


def await_grants(cluster: Cluster) -> None:
    while cluster.query("SELECT 1 FROM jobs_keynotice LIMIT 1"):
        time.sleep(0.5)


def _rate(cluster: Cluster, ids: list[int]) -> dict[str, float]:
    await_jobs(cluster, ids[0], ids[-1])
    assert cluster.query("SELECT count(*) FROM jobs_job WHERE state = 'succeeded'") == [(len(ids),)]
    return {"": float(cluster.query(RATE)[0][0])}


def drain(seed: Seed, is_one_key: bool = False) -> dict[str, float]:
    """Jobs a second, where each has its own key, or all take turns at one."""
    with running(seed) as cluster:
        with paused(cluster):
            ids = submit_keyed(cluster, [0] * _IN_TURN if is_one_key else range(JOBS))
        return _rate(cluster, ids)


def drain_beside(seed: Seed, is_one_key: bool = False) -> dict[str, float]:
    """Jobs with no key, beside 100,000 in a paused queue that hold a key each, or wait for the same one."""
    with running(seed) as cluster:
        cluster.api.post("queues/", {"name": "keyed", "state": "paused"})
        submit_keyed(cluster, [0] * BACKLOG if is_one_key else range(BACKLOG), queue="keyed")
        await_grants(cluster)
        with paused(cluster):
            ids = submit(cluster, JOBS)
        return _rate(cluster, ids)
