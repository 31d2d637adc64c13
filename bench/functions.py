"""Python functions, under Mulligan and its peers. Every process has imported its module before a measure begins."""

import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench.common import JOBS, LATENCY_PAUSE, LATENCY_SAMPLES
from bench.ours import RATE, await_jobs, cost_of, memory_of, paused, running, submit
from bench.rivals import Rival
from mulligan import Client
from tests.support.cluster import Cluster, Seed

_COUNTS = {"empty": JOBS, "heavy": JOBS // 5}
_WARM_UP = 16


@contextmanager
def warm(seed: Seed, work: str) -> Iterator[Cluster]:
    with running(seed) as cluster:
        app = {"name": "work", "function": f"bench.peers.{work}:work", "cwd": str(Path(__file__).parents[1])}
        cluster.api.post("apps/", app)
        _run(cluster, _WARM_UP)
        yield cluster


def _run(cluster: Cluster, count: int, **job: Any) -> float:
    """Returns the attempts a second."""
    with paused(cluster):
        ids = submit(cluster, count, app="work", **job)
    await_jobs(cluster, ids[0], ids[-1])
    assert not cluster.query("SELECT 1 FROM jobs_job WHERE state <> 'succeeded' LIMIT 1")
    return float(cluster.query(f"{RATE} AND job_id >= {ids[0]}")[0][0])


def drain(seed: Seed, work: str = "empty", as_array: bool = False) -> float:
    with warm(seed, work) as cluster:
        return _run(cluster, 1, array={"size": _COUNTS[work]}) if as_array else _run(cluster, _COUNTS[work])


def cost(seed: Seed, as_array: bool = False) -> dict[str, float]:
    with warm(seed, "empty") as cluster:
        return cost_of(cluster, 1, app="work", array={"size": JOBS}) if as_array else cost_of(cluster, JOBS, app="work")


def call_time(seed: Seed, work: str = "empty", pause: float = LATENCY_PAUSE) -> float:
    """From before the submission until the caller has the result, in ms."""
    with warm(seed, work) as cluster, Client(cluster.url, seed.token) as client:
        times = []
        for _ in range(LATENCY_SAMPLES):
            time.sleep(pause)
            began = time.monotonic()
            client.call_app("work")
            times.append(time.monotonic() - began)
        return statistics.median(times) * 1000


def memory(seed: Seed) -> dict[str, float]:
    """Of one of the two workers, with all its processes."""
    with warm(seed, "empty") as cluster:
        _run(cluster, 1, array={"size": 2 * JOBS})
        before = memory_of(cluster, "a")
        _run(cluster, 1, array={"size": 20 * JOBS})
        return {"MB after 10,000 calls": before, "MB after 100,000 more": memory_of(cluster, "a")}


@contextmanager
def _warm_peer(seed: Seed, peer: str, work: str) -> Iterator[Rival]:
    with Rival(seed) as rival:
        rival.env["BENCH_FUNCTION"], module = f"bench.peers.{work}", f"bench.peers.{peer}_functions"
        if peer == "celery":
            rival.start_celery(app=module)
        for name in "ab" if peer == "dramatiq" else ():
            rival.spawn(name, [sys.executable, "-m", "dramatiq", module, "-p", "1", "-t", "4"], rival.env)
        rival.call(module, _WARM_UP, 0.5)
        rival.await_runs(_WARM_UP)
        rival.stamps.write_text("")
        yield rival


def peer_drain(seed: Seed, peer: str, work: str = "empty") -> float:
    with _warm_peer(seed, peer, work) as rival:
        return rival.rate(_COUNTS[work], lambda: rival.call(f"bench.peers.{peer}_functions", _COUNTS[work], 0))


def celery_call_time(seed: Seed, work: str = "empty") -> float:
    with _warm_peer(seed, "celery", work) as rival:
        printed = rival.call("bench.peers.celery_functions", LATENCY_SAMPLES, 0, "wait")
        return statistics.median(map(float, printed.split())) * 1000


def celery_results_call_time(seed: Seed) -> float:
    with Rival(seed, with_django=True) as rival:
        rival.env |= {"BENCH_DB_REUSE_MAX": str(JOBS)}
        rival.start_celery()
        rival.warm_up("celery")
        printed = rival.call("bench.peers.celery_results_calls", LATENCY_SAMPLES)
        return statistics.median(map(float, printed.split())) * 1000
