"""Measures that need a large backlog, which is copied from a few real jobs."""

import itertools
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from bench.common import JOBS
from bench.history import grow
from bench.ours import RATE, memory_of, running, submit
from tests.support.cluster import Cluster, Resumed, Seed
from tests.support.waiting import until

KEPT = "grown"  # how the names of its databases begin
_FOUNDERS = 100
_runs = itertools.count()


class _Grown:
    """Stands in for a Seed. Its one database serves every run, since it takes minutes to make."""

    def __init__(self, seed: Seed, url: str) -> None:
        self.token, self._folder, self._url = seed.token, seed.folder, url

    def copy_to(self, data_dir: Path) -> dict[str, str]:
        shutil.copytree(self._folder, data_dir)
        return {"MULLIGAN_DATABASE_URL": self._url}


@cache
def _grown(seed: Seed, found: Callable[[Cluster], None], size: int) -> _Grown:
    with running(seed) as cluster:
        found(cluster)
        cluster.shut_down("a", "b", "scheduler")
    name = f"{KEPT}{size}"
    seed.postgres.execute(f"CREATE DATABASE {name} TEMPLATE {cluster.env['MULLIGAN_DATABASE_URL'].rpartition('/')[2]}")
    grow(url := seed.postgres.url(name), size // _FOUNDERS, over=0)
    return _Grown(seed, url)


@contextmanager
def _serving(grown: _Grown) -> Iterator[Cluster]:
    with Resumed(grown) as cluster:
        names = [f"{name}{next(_runs)}" for name in "ab"]
        cluster.start_workers(**{name: ["--slots", "4"] for name in names})
        yield cluster
        cluster.shut_down(*names, "scheduler")


def _waiting(cluster: Cluster) -> None:
    cluster.api.patch("queues/default/", {"state": "paused"})
    submit(cluster, _FOUNDERS)


def deep_drain(seed: Seed) -> dict[str, float]:
    """The first 10,000 of over a million."""
    with _serving(_grown(seed, _waiting, 1_100_000)) as cluster:
        [(before,)] = cluster.query("SELECT coalesce(max(id), 0) FROM jobs_attempt")
        cluster.api.patch("queues/default/", {"state": "open"})
        while not cluster.query(f"SELECT 1 FROM jobs_attempt WHERE id > {before + JOBS + 500} LIMIT 1"):
            time.sleep(1)
        cluster.api.patch("queues/default/", {"state": "paused"})
        [(rate,)] = cluster.query(f"{RATE} AND id BETWEEN {before + 1} AND {before + JOBS}")
        return {"": float(rate), "scheduler MB": memory_of(cluster, "scheduler")}


def _in_backoff(cluster: Cluster) -> None:
    policy = {"retry.local": 1, "backoff.base": "1d", "backoff.max": None, "backoff.jitter": "equal"}
    cluster.api.patch("policies/app:second-time/", {"values": policy})
    submit(cluster, _FOUNDERS, app="second-time")
    until(lambda: sum(cause["count"] for cause in cluster.api.all("failures/")) == _FOUNDERS)


def retime(seed: Seed) -> dict[str, float]:
    """An edit that re-times 100,000 waiting tasks, while another job is submitted each second."""
    with _serving(_grown(seed, _in_backoff, 100_000)) as cluster:
        began, others = time.monotonic(), []
        cluster.api.patch("policies/app:second-time/", {"values": {"backoff.base": f"{2 + next(_runs)}d"}})
        while cluster.query("SELECT 1 FROM policies_revision WHERE NOT applied"):
            others += submit(cluster, 1)
            time.sleep(1)
        seconds = time.monotonic() - began
        until(lambda: cluster.api.get(f"jobs/{others[-1]}/")["ended_at"])
        [(longest,)] = cluster.query(
            "SELECT max(a.started_at - created_at) FROM jobs_job j JOIN jobs_attempt a ON job_id = j.id "
            f"WHERE j.id >= {others[0]}"
        )
        return {"s": seconds, "longest wait of another job, s": longest.total_seconds()}
