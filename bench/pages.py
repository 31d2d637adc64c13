"""Pages and list routes on PostgreSQL, with a short and a long history: python -m bench.pages [pages|bulk]"""

import os
import statistics
import sys
import time
from datetime import UTC, datetime, timedelta

from bench.history import FOUNDERS, grow, run_founders
from tests.support.cluster import Cluster, Seed
from tests.support.servers import Postgres
from tests.support.waiting import until

SIZES = (100_000, 1_000_000)
_ROUNDS = 5
_AS_IF_RUNNING = """
    UPDATE scheduler_lease SET expires_at = now() + interval '1d';
    UPDATE workers_worker SET seen_at = now() + interval '1d';
"""


def paths() -> list[str]:
    lately, long_ago = (f"{datetime.now(UTC) - timedelta(days=days):%Y-%m-%dT%H:%M}" for days in (1, 20))
    filters = [
        *("", "state=failed", "state=backoff", "state=running", "queue=etl", "queue=unused", "app=rare", "id=5"),
        *("worker=a", "worker=nobody", "tag=nightly", "tag=none", "exit=3", "exit=9", "cause=1"),
        *("reason=retry_backoff", "reason=no_matching_worker", "reason=retries_exhausted", "reason=deadline"),
        *(f"since={lately}", f"until={long_ago}", f"ended_since={lately}", "ended_since=2999-01-01"),
        *("reason=concurrency_key", "key=none"),
        *("reason=launch_delay", "cause=2", "cause=99", "queue=etl&state=failed&worker=a"),
    ]
    selections = ("", "window=7d", "queue=etl", "app=rare", "worker=a")
    return [
        *("/", "/?window=24h", "/?window=7d", "/jobs/?q=sales", "/jobs/?q=absent", "/jobs/5/", "/retries/?cause=1"),
        *(
            f"/{page}/"
            for page in ("queues", "workers", "policies", "policies/global", "apps", "audit", "tokens", "usage")
        ),
        *(f"/api/v1/{route}/" for route in ("queues", "workers", "apps", "audit", "jobs/5/attempts", "jobs/5/events")),
        *(f"{base}/jobs/?{query}" for base in ("", "/api/v1") for query in filters),
        *(
            f"/{page}/?{query}"
            for page in ("failures", "retries", "api/v1/failures", "api/v1/failures/retries")
            for query in selections
        ),
    ]


def measure(url: str, databases: list[str]) -> None:
    """In this process, so that the queries can be counted. The databases take turns, so noise hits both."""
    os.environ |= {"MULLIGAN_DATABASE_URL": url, "DJANGO_SETTINGS_MODULE": "controlplane.settings"}
    import django

    django.setup()
    from django.db import connection
    from django.test import Client
    from django.test.utils import CaptureQueriesContext

    from apps.accounts.models import User

    times: dict[tuple[str, str], list[float]] = {}
    queries, listed = {}, paths()
    for database in databases * _ROUNDS:
        connection.close()
        connection.settings_dict["NAME"] = database
        browser = Client(headers={"Host": "localhost"})
        browser.force_login(User.objects.get(username="ada"))
        for path in listed:
            with CaptureQueriesContext(connection) as asked:
                began = time.perf_counter()
                assert browser.get(path).status_code == 200, path
                times.setdefault((path, database), []).append((time.perf_counter() - began) * 1000)
            queries[path, database] = len(asked)
    print(f"median ms at {SIZES[0]:,} and {SIZES[1]:,} jobs, ratio, queries")
    for path in listed:
        short, long = (statistics.median(times[path, database]) for database in databases)
        print(f"{short:7.0f} {long:7.0f} {long / short:5.2f}", *(f"{queries[path, db]:3}" for db in databases), path)


def pages(postgres: Postgres, seed: Seed) -> None:
    founders = run_founders(seed)
    for size in SIZES:
        postgres.execute(f"CREATE DATABASE jobs{size} TEMPLATE {founders}")
        grow(postgres.url(f"jobs{size}"), size // FOUNDERS, then=_AS_IF_RUNNING)
    os.environ["MULLIGAN_DATA_DIR"] = str(seed.folder)
    measure(postgres.url(founders), [f"jobs{size}" for size in SIZES])


def bulk(postgres: Postgres, seed: Seed) -> None:
    with Cluster(seed) as cluster:
        for _ in range(10):
            cluster.submit_many(10_000)
        for verb in ("cancel", "retry"):
            began = time.monotonic()
            path = f"jobs/actions/{cluster.api.post('jobs/actions/', {'action': verb, 'filter': {}})['id']}/"
            done = until(lambda path=path: (now := cluster.api.get(path))["finished_at"] and now["done"], seconds=1800)
            print(f"{verb}: {done:,} jobs in {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    with Postgres() as server, Seed(server) as migrated:
        for scenario in (pages, bulk):
            if scenario.__name__ in (sys.argv[1:] or [scenario.__name__]):
                scenario(server, migrated)
