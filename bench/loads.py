"""The loads of bench.isolation. Each returns when Mulligan has dealt with it, and fails if it has not."""

import sys
import time
from collections.abc import Callable
from typing import Any

from bench.keys import BACKLOG, await_grants, submit_keyed
from bench.ours import submit
from tests.support.cluster import Cluster, gate
from tests.support.receiver import dripping
from tests.support.relay import Relay
from tests.support.servers import free_port
from tests.support.stalled import stalled_clients
from tests.support.waiting import until

Load = Callable[[Cluster, Relay], None]

_MANY = 10_000
_SHARED = {"words": ["x" * 17] * 500}  # 10 KB
_WATCHED_FOR = 5  # seconds, for a load that would go on for ever
_HAS_ENDED = "ended_at IS NOT NULL"


def _await_count(cluster: Cluster, count: int, rows: str) -> None:
    """It asks seldom, so as to take little from what it measures."""
    deadline = time.monotonic() + 300
    while cluster.query(f"SELECT count(*) FROM {rows}")[0][0] < count:
        assert time.monotonic() < deadline, f"Gave up waiting for {count} of {rows}."
        time.sleep(0.5)


def _await_logs(cluster: Cluster) -> None:
    until(lambda: not any((cluster.folder / "workers/workers/w/logs").iterdir()), "the logs", 300)


def _register_wordy(cluster: Cluster) -> None:
    parameters = {"words": {"type": "list"}, "n": {"type": "integer", "default": 0}}
    cluster.api.post("apps/", {"name": "wordy", "command": ["true", "{{n}}", "{{words}}"], "parameters": parameters})


def open_array(cluster: Cluster, _: Relay) -> None:
    _register_wordy(cluster)
    add = f"from controlplane.client import *; current_task().add_many({{'n': n}} for n in range({_MANY}))"
    driver = cluster.driver('"$1" -c "$2"', sys.executable, add)
    job = cluster.post({"app": "wordy", "params": _SHARED, "array": {"open": True}, "driver": driver})
    _await_count(cluster, 2000, f"jobs_attempt WHERE job_id = {job.id}")


def large_schedule(cluster: Cluster, _: Relay) -> None:
    _register_wordy(cluster)
    job = {"app": "wordy", "params": _SHARED, "array": {"items": [{"n": n} for n in range(10 * _MANY)]}}
    cluster.api.post("schedules/", {"name": "large", "cron": "*/5 * * * * *", "job": job, "overlap": "replace"})
    _await_count(cluster, 3, "jobs_job WHERE schedule = 'large'")


def _distinct(cluster: Cluster, **job: Any) -> None:
    jobs = [{"app": "true", "requires": {"memory": 2**26 + n}} | job for n in range(_MANY)]
    cluster.api.post("jobs/bulk/", {"jobs": jobs})


def distinct_paused(cluster: Cluster, _: Relay) -> None:
    cluster.api.patch("queues/default/", {"state": "paused"})
    _distinct(cluster)
    time.sleep(3 * _WATCHED_FOR)


def distinct_running(cluster: Cluster, _: Relay) -> None:
    _distinct(cluster)
    _await_count(cluster, 2000, f"jobs_job WHERE app_id = 'true' AND {_HAS_ENDED}")


def dependants(cluster: Cluster, _: Relay) -> None:
    """Their parent ends while they are being submitted."""
    parent = cluster.submit(gate(cluster.folder / "go") + "; sleep 1")
    parent.wait_for_run()
    (cluster.folder / "go").touch()
    submit(cluster, _MANY, depends_on=[{"job": parent.id}])
    _await_count(cluster, _MANY, f"jobs_job WHERE app_id = 'true' AND {_HAS_ENDED}")


def failed_dependants(cluster: Cluster, _: Relay) -> None:
    parent = cluster.submit(gate(cluster.folder / "go") + "; exit 1")
    submit(cluster, _MANY, depends_on=[{"job": parent.id}])
    (cluster.folder / "go").touch()
    _await_count(cluster, _MANY, f"jobs_job WHERE app_id = 'true' AND {_HAS_ENDED}")


def many_keys(cluster: Cluster, _: Relay) -> None:
    submit_keyed(cluster, range(BACKLOG))
    await_grants(cluster)


def one_key(cluster: Cluster, _: Relay) -> None:
    submit_keyed(cluster, [0] * BACKLOG)
    _await_count(cluster, 200, f"jobs_attempt WHERE app = 'true' AND {_HAS_ENDED}")


def stalled_web_clients(cluster: Cluster, _: Relay) -> None:
    (job := cluster.submit("seq 1300000")).wait()
    _await_logs(cluster)
    with stalled_clients(cluster.url, cluster.seed.token, 8, path=f"/api/v1/attempts/{job.attempts[0]['id']}/log/"):
        time.sleep(_WATCHED_FOR)


def dripping_webhooks(cluster: Cluster, _: Relay) -> None:
    with dripping(port := free_port()) as callers:
        for number in range(20):
            cluster.api.post("webhooks/", {"url": f"http://localhost:{port}/{number}"})
        until(lambda: callers, "a delivery")
        time.sleep(3 * _WATCHED_FOR)


def log_floods(cluster: Cluster, _: Relay) -> None:
    jobs = cluster.submit_many(12, "timeout 10 yes & timeout 10 yes >&2; wait")
    _await_count(cluster, len(jobs), f"jobs_job WHERE app_id = 'script' AND {_HAS_ENDED}")
    _await_logs(cluster)


def logs_on_a_slow_link(cluster: Cluster, link: Relay) -> None:
    link.rate = 20e6 / 8
    for job in cluster.submit_many(2, "seq 1380000"):
        job.wait()
    _await_logs(cluster)


LOADS: dict[str, Load] = {
    load.__name__.replace("_", "-"): load
    for load in (
        *(open_array, large_schedule, distinct_paused, distinct_running, dependants, failed_dependants),
        *(many_keys, one_key),
        *(stalled_web_clients, dripping_webhooks, log_floods, logs_on_a_slow_link),
    )
}
