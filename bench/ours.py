"""Mulligan's side of each measure that has a peer or a target."""

import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil

from bench.common import JOBS, LATENCY_PAUSE, LATENCY_SAMPLES, TRUE, post_rate, stamping, stamps_in
from tests.support.cluster import Cluster, Seed
from tests.support.waiting import until

# From the first start to the commit of the last end, which is later than the end that is recorded.
RATE = """
    SELECT count(*) / extract(epoch FROM
        max((SELECT pg_xact_commit_timestamp(xmin) FROM jobs_task WHERE id = task_id)) - min(started_at))
    FROM jobs_attempt WHERE ended_at IS NOT NULL"""


@contextmanager
def running(seed: Seed, workers: str = "ab") -> Iterator[Cluster]:
    with Cluster(seed) as cluster:
        cluster.start_workers(**{name: ["--slots", "4"] for name in workers})
        cluster.api.post("apps/", {"name": "true", "command": TRUE})
        cluster.api.post("apps/", {"name": "second-time", "command": ["/usr/bin/test", "{{attempt}}", "=", "2"]})
        yield cluster


def submit(cluster: Cluster, count: int, **job: Any) -> list[int]:
    return cluster.api.post("jobs/bulk/", {"jobs": [{"app": "true"} | job] * count})["ids"]


@contextmanager
def paused(cluster: Cluster) -> Iterator[None]:
    cluster.api.patch("queues/default/", {"state": "paused"})
    yield
    cluster.api.patch("queues/default/", {"state": "open"})


def await_jobs(cluster: Cluster, first: int, last: int) -> None:
    """It asks seldom, and first only about the last job, so as to take little from what it measures."""
    for condition in (f"id = {last}", f"id BETWEEN {first} AND {last}"):
        while cluster.query(f"SELECT 1 FROM jobs_job WHERE ended_at IS NULL AND {condition} LIMIT 1"):
            time.sleep(1)


def drain(
    seed: Seed, count: int = JOBS, blocked: int = 0, policy: dict[str, Any] | None = None, **job: Any
) -> dict[str, float]:
    """Attempts a second, and the scheduler's memory at the end."""
    with running(seed) as cluster:
        cluster.api.patch("policies/global/", {"values": policy or {}})
        with paused(cluster):
            if blocked:
                submit(cluster, blocked, priority=1, requires={"labels": {"gpu": "none"}})
            ids = submit(cluster, count, **job)
        await_jobs(cluster, ids[0], ids[-1])
        assert cluster.query("SELECT count(*) FROM jobs_job WHERE state = 'succeeded'") == [(count,)]
        return {"": float(cluster.query(RATE)[0][0]), "scheduler MB": memory_of(cluster, "scheduler")}


def cost(seed: Seed) -> dict[str, float]:
    with running(seed) as cluster:
        return cost_of(cluster, JOBS)


def cost_of(cluster: Cluster, count: int, **job: Any) -> dict[str, float]:
    """Where the machine's time goes during a drain, in CPU milliseconds an attempt."""
    with paused(cluster):
        ids = submit(cluster, count, **job)
        before = _cpu_seconds(cluster)
    await_jobs(cluster, ids[0], ids[-1])
    spent = {part: (seconds - before[part]) / JOBS * 1000 for part, seconds in _cpu_seconds(cluster).items()}
    rate = float(cluster.query(f"{RATE} AND job_id >= {ids[0]}")[0][0])
    return spent | {
        "idle, or elsewhere": (psutil.cpu_count() or 1) * 1000 / rate - sum(spent.values()),
        "a second": rate,
    }


def _cpu_seconds(cluster: Cluster) -> dict[str, float]:
    scheduler, *workers = (psutil.Process(cluster.processes[name].pid) for name in ("scheduler", *"ab"))
    server = psutil.Process(cluster.seed.postgres.process.pid)
    reaped = sum(sum(worker.cpu_times()[2:4]) for worker in workers)
    return {
        "the work": reaped + cpu_seconds_of([each for worker in workers for each in worker.children(recursive=True)]),
        "workers": sum(sum(worker.cpu_times()[:2]) for worker in workers),
        "scheduler": sum(scheduler.cpu_times()[:2]),
        "housekeeper": cpu_seconds_of(scheduler.children()),
        "PostgreSQL": cpu_seconds_of([server, *server.children()]),
    }


def cpu_seconds_of(processes: list[psutil.Process]) -> float:
    """With the children that they have waited for."""
    seconds = 0.0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])
    return seconds


def memory_of(cluster: Cluster, name: str) -> float:
    """In MB, with its descendants."""
    process = psutil.Process(cluster.processes[name].pid)
    return sum(member.memory_info().rss for member in (process, *process.children(recursive=True))) / 1e6


def latency(seed: Seed) -> float:
    with running(seed) as cluster:
        cluster.api.post("apps/", {"name": "stamp", "command": stamping(starts := cluster.folder / "starts")})
        for _ in range(LATENCY_SAMPLES):
            cluster.api.post("jobs/", {"app": "stamp"})
            time.sleep(LATENCY_PAUSE)
        until(lambda: len(stamps_in(starts)) == LATENCY_SAMPLES)
        commits = cluster.query(
            "SELECT pg_xact_commit_timestamp(xmin) FROM jobs_event WHERE kind = 'submitted' ORDER BY id"
        )
        return (
            statistics.median(at - since.timestamp() for at, (since,) in zip(stamps_in(starts), commits, strict=True))
            * 1000
        )


def bulk_rate(seed: Seed) -> float:
    with running(seed, workers="") as cluster:
        began = time.monotonic()
        submit(cluster, JOBS)
        return JOBS / (time.monotonic() - began)


def single_rate(seed: Seed) -> float:
    with running(seed, workers="") as cluster:
        return post_rate(cluster.url, seed.token)
