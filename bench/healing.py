"""Quarantine and the breaker at full size, on real processes: python -m bench.healing [quarantine|breaker]"""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

from tests.support.cluster import Cluster, Seed
from tests.support.waiting import until


@contextmanager
def cluster_with(script: str, policy: dict[str, Any]) -> Iterator[Cluster]:
    """Four workers of two slots, on SQLite."""
    with Seed(None) as seed, Cluster(seed) as cluster:
        cluster.start_workers(**{name: [] for name in ("a", "b", "c", "d")})
        cluster.api.post("apps/", {"name": "work", "command": ["sh", "-c", script]})
        cluster.api.patch("policies/queue:default/", {"values": policy})
        yield cluster


def submit(cluster: Cluster, count: int) -> list[int]:
    return cluster.api.post("jobs/bulk/", {"jobs": [{"app": "work"}] * count})["ids"]


def outcome(cluster: Cluster) -> Counter[str]:
    until(lambda: not cluster.api.get("jobs/?state=pending,running,backoff&page_size=1")["results"], seconds=600)
    return Counter(job["state"] for job in cluster.api.all("jobs/"))


def quarantine() -> None:
    with cluster_with('[ "$MULLIGAN_WORKER" != d ] && sleep 0.2', {"retry.reput": 2}) as cluster:
        jobs = submit(cluster, 1000)
        states = outcome(cluster)
        attempts = [attempt for job in jobs for attempt in cluster.api.all(f"jobs/{job}/attempts/")]
    success = min(datetime.fromisoformat(a["ended_at"]) for a in attempts if a["outcome"] == "succeeded")
    on_bad = [datetime.fromisoformat(attempt["assigned_at"]) for attempt in attempts if attempt["worker"] == "d"]
    late = sum(success < at <= success + timedelta(minutes=1) for at in on_bad)
    print(f"quarantine: {dict(states)}; the bad worker got {len(on_bad)}, {late} in the minute after the first success")


def breaker() -> None:
    for enabled in (False, True):
        policy = {"retry.local": 3, "backoff.base": 1, "backoff.jitter": "none", "breaker.enabled": enabled}
        with cluster_with("[ -e dependency-is-up ]", policy) as cluster:
            submit(cluster, 500)
            time.sleep(60)  # the outage
            (cluster.folder / "dependency-is-up").touch()
            states = outcome(cluster)
            held = [worker["name"] for worker in cluster.api.all("workers/") if worker["quarantines"]]
        print(f"breaker {'on' if enabled else 'off'}: {dict(states)}; quarantined: {held or 'nobody'}")


if __name__ == "__main__":
    for scenario in (quarantine, breaker):
        if scenario.__name__ in (sys.argv[1:] or [scenario.__name__]):
            scenario()
