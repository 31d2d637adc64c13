"""Pages and list routes on PostgreSQL, with a short and a long history: python -m bench.pages [pages|teams|bulk]"""

import os
import re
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
# `small` gets 1,000 jobs all through the history. `lab` gets 1,000 and `old` 14,000, all in its oldest tenth.
_SMALL_QUEUES = """
    UPDATE jobs_job SET queue = 'old.' || id % 3 WHERE id % 7 = 0 AND id < 100000;
    UPDATE jobs_job SET queue = 'lab.' || id % 3 WHERE id % 97 = 0 AND id < 100000;
    UPDATE jobs_job SET queue = 'small' WHERE id % 997 = 0;
    UPDATE jobs_attempt SET queue = job.queue FROM jobs_job job
        WHERE job.id = job_id AND job.queue ~ '^(small|lab|old)';
"""
_NOT_FOR_MEMBERS = "/5/|/delete/|/archive/|/queues/etl/|queue:etl/|/flow/|/runs/|/yearly/|/submit/|/users/|/notif"
_TEAMS = ("small", "lab", "old", "etl")


def paths() -> list[str]:
    lately, long_ago = (f"{datetime.now(UTC) - timedelta(days=days):%Y-%m-%dT%H:%M}" for days in (1, 20))
    filters = [
        *("", "state=failed", "state=backoff", "state=running", "queue=etl", "queue=unused", "app=rare", "id=5"),
        *("worker=a", "worker=nobody", "tag=nightly", "tag=none", "exit=3", "exit=9", "cause=1"),
        *("reason=retry_backoff", "reason=no_matching_worker", "reason=retries_exhausted", "reason=deadline"),
        *(f"since={lately}", f"until={long_ago}", f"ended_since={lately}", "ended_since=2999-01-01"),
        *("reason=concurrency_key", "key=none", "cause=1&failed_on=a&failed_in=etl"),
        *("reason=launch_delay", "cause=2", "cause=99", "queue=etl&state=failed&worker=a"),
    ]
    selections = ("", "window=7d", "queue=etl", "app=rare", "worker=a")
    return [
        *("/", "/?window=24h", "/?window=7d", "/jobs/?q=sales", "/jobs/?q=absent", "/jobs/5/", "/retries/?cause=1"),
        *(
            f"/{page}/"
            for page in ("queues", "workers", "policies", "policies/global", "apps", "audit", "tokens", "usage")
        ),
        *(f"/{page}/" for page in ("workflows", "schedules", "teams", "users", "notifications", "account", "runs/1")),
        *(f"/workflows/flow/{page}/" for page in ("runs", "edit", "start", "delete")),
        *(f"/apps/script/{page}/" for page in ("edit", "submit", "versions")),
        *(f"/schedules/yearly/{page}/" for page in ("edit", "run", "delete")),
        *("/queues/etl/edit/", "/policies/queue:etl/try-rule/", "/policies/queue:etl/?set=retry.local=0"),
        *(f"/api/v1/{route}/" for route in ("queues", "workers", "apps", "audit", "jobs/5/attempts", "jobs/5/events")),
        *("/suggestions/", "/suggestions/card/", "/suggestions/card/?scope=app:rare", "/api/v1/suggestions/"),
        *("/jobs/5/?find=error", "/api/v1/attempts/5/output/"),
        *("/jobs/?q=reset", "/jobs/?q=owner:nobody", "/jobs/?queue=etll", "/audit/?target=absent"),
        *("/queues/unused/delete/", "/queues/etl/delete/", "/apps/rare/archive/"),
        *(
            f"{path}?window={window}"
            for path in ("/queues/etl/", "/apps/script/", "/api/v1/queues/etl/stats/", "/api/v1/apps/script/stats/")
            for window in ("1h", "24h", "30d")
        ),
        *(f"{base}/jobs/?{query}" for base in ("", "/api/v1") for query in filters),
        *(
            f"/{page}/?{query}"
            for page in ("failures", "retries", "api/v1/failures", "api/v1/failures/retries")
            for query in selections
        ),
    ]


def set_up(url: str) -> None:
    os.environ |= {"MULLIGAN_DATABASE_URL": url, "DJANGO_SETTINGS_MODULE": "controlplane.settings"}
    import django

    django.setup()


def measure(listed: list[str], cases: list[tuple[str, str]]) -> dict[str, list[tuple[float, int]]]:
    """By path, the median ms and the queries for each database and user.

    In this process, so that the queries can be counted. The cases take turns, so noise hits all.
    """
    from django.db import connection
    from django.test import Client
    from django.test.utils import CaptureQueriesContext

    from apps.accounts.models import User
    from apps.suggestions.queries.examiner import remembered

    times: dict[tuple[str, tuple[str, str]], list[float]] = {}
    queries = {}
    for case in cases * _ROUNDS:
        connection.close()
        connection.settings_dict["NAME"], user = case
        browser = Client(headers={"Host": "localhost"})
        browser.force_login(User.objects.get(username=user))
        for path in listed:
            connection.queries_log.clear()  # once it is full, every count reads 0
            remembered.clear()  # so that suggestions are timed at their slowest
            with CaptureQueriesContext(connection) as asked:
                began = time.perf_counter()
                assert browser.get(path).status_code == 200, path
                times.setdefault((path, case), []).append((time.perf_counter() - began) * 1000)
            queries[path, case] = len(asked)
    return {path: [(statistics.median(times[path, case]), queries[path, case]) for case in cases] for path in listed}


def pages(postgres: Postgres, seed: Seed) -> None:
    founders = run_founders(seed)
    for size in SIZES:
        postgres.execute(f"CREATE DATABASE jobs{size} TEMPLATE {founders}")
        grow(postgres.url(f"jobs{size}"), size // FOUNDERS, then=_AS_IF_RUNNING)
    os.environ["MULLIGAN_DATA_DIR"] = str(seed.folder)
    set_up(postgres.url(founders))
    print(f"median ms at {SIZES[0]:,} and {SIZES[1]:,} jobs, ratio, queries")
    for path, ((short, few), (long, many)) in measure(paths(), [(f"jobs{size}", "ada") for size in SIZES]).items():
        print(f"{short:7.0f} {long:7.0f} {long / short:5.2f} {few:3} {many:3}", path)


def teams(postgres: Postgres, seed: Seed) -> None:
    """An admin, beside members of one small queue, three small ones, three idle ones, and two with most jobs."""
    postgres.execute(f"CREATE DATABASE teams TEMPLATE {run_founders(seed)}")
    grow(postgres.url("teams"), SIZES[-1] // FOUNDERS, then=_AS_IF_RUNNING, edit=_SMALL_QUEUES)
    os.environ["MULLIGAN_DATA_DIR"] = str(seed.folder)
    set_up(postgres.url("teams"))
    from django.db import connection

    from apps.accounts.models import Team, User
    from apps.queues.services import ensure_queue

    connection.close()
    connection.settings_dict["NAME"] = "teams"
    for name in _TEAMS:
        ensure_queue(name)
        team = Team.objects.create(name=name)
        team.grants.create(queue=name, role="operator")
        team.memberships.create(user=User.objects.create(username=name, role="member"))
    listed = [path for path in paths() if not re.search(_NOT_FOR_MEMBERS, path)]
    print(f"median ms and queries at {SIZES[-1]:,} jobs, for an admin and for members of {', '.join(_TEAMS)}")
    for path, found in measure(listed, [("teams", user) for user in ("ada", *_TEAMS)]).items():
        print(*(f"{ms:7.0f} {count:3}" for ms, count in found), path)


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
        for scenario in (pages, teams, bulk):
            if scenario.__name__ in (sys.argv[1:] or [scenario.__name__]):
                scenario(server, migrated)
