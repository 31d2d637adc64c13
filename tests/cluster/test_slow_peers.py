"""Clients and webhook receivers that stall, against real processes."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import psutil
import psycopg
import pytest

from tests.support.cluster import Cluster
from tests.support.receiver import dripping, receiving
from tests.support.servers import free_port
from tests.support.stalled import KINDS, stalled_clients
from tests.support.waiting import until
from tests.support.web import JOB, MIB, another_web, post, sending

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Other systems keep a connection that is not read.")


def server_of(cluster, name):
    [process] = psutil.Process(cluster.processes[name].pid).children()
    return process


def connected(process, clients):
    ports = {client.getsockname()[1] for client in clients}
    return [found for found in process.net_connections() if found.raddr and found.raddr.port in ports]


def database_connections(cluster, process):
    if url := cluster.env.get("MULLIGAN_DATABASE_URL"):
        return sum(found.raddr[1:] == (httpx.URL(url).port,) for found in process.net_connections())
    return sum(file.path.endswith("db.sqlite3") for file in process.open_files())


@pytest.fixture(scope="module")
def long_log(standing_cluster):
    job = standing_cluster.submit("seq 3000000", policy={"attempt.log_limit": None}, queue="b")
    job.wait("succeeded")
    path = f"/api/v1/attempts/{job.attempts[0]['id']}/log/"
    until(lambda: standing_cluster.api.http.head(standing_cluster.url + path).headers["X-Log-Complete"] == "true")
    return path


def test_hundreds_of_stalled_clients_hold_no_thread_and_little_memory(cluster, long_log):
    web = server_of(cluster, "web")
    before = web.memory_info().rss
    with stalled_clients(cluster.url, cluster.seed.token, 40, path=long_log) as clients:
        assert cluster.submit("true").wait()["state"] == "succeeded"
        log = cluster.api.http.get(cluster.url + long_log).content
        assert log == "".join(f"{number}\n" for number in range(1, 3_000_001)).encode()
        assert len(connected(web, clients)) == 40 * len(KINDS)
        assert database_connections(cluster, web) <= 10
        assert web.memory_info().rss - before < 150 * MIB


@on_linux
def test_every_kind_of_stalled_client_is_dropped_and_its_files_are_closed(cluster, long_log):
    with (
        another_web(cluster, timeout=2) as url,
        stalled_clients(url, cluster.seed.token, 20, path=long_log) as clients,
        stalled_clients(
            url, cluster.seed.token, 1, ["unread answer"], "/static/admin/js/vendor/jquery/jquery.js"
        ) as more,
        sending(url, post(cluster, 100)) as told,
    ):
        assert told.recv(100).startswith(b"HTTP/1.1 408")
        web = server_of(cluster, "other")
        until(lambda: not connected(web, clients + more), "the connections to be dropped")
        until(lambda: web.num_fds() < 40, "the temporary files to be closed")


@on_linux
def test_the_rest_of_a_log_is_not_fetched_for_a_client_that_has_gone(cluster, long_log):
    web = server_of(cluster, "web")
    spooled = web.io_counters().write_chars
    with stalled_clients(cluster.url, cluster.seed.token, 40, ["unread answer"], long_log) as clients:
        assert all(client.recv(12) == b"HTTP/1.1 200" for client in clients)
        until(lambda: web.io_counters().write_chars - spooled > 40 * MIB, "the first part of each answer")
    until(lambda: web.num_fds() < 50, "the temporary files to be closed")
    assert web.io_counters().write_chars - spooled < 40 * 5 * MIB  # of 22 MiB each


def test_large_bodies_pass_where_no_temporary_file_can_be_made(cluster, long_log, tmp_path):
    with another_web(cluster, temporary_folder=str(tmp_path / "missing")) as url:
        assert cluster.api.http.post(f"{url}/api/v1/jobs/", content=JOB + b" " * MIB).status_code == 201
        assert cluster.api.http.get(url + long_log).content.endswith(b"\n2999999\n3000000\n")


def test_healthz_answers_while_every_thread_waits_for_the_database(cluster):
    if not (url := cluster.env.get("MULLIGAN_DATABASE_URL")):
        pytest.skip("SQLite's readers never wait.")
    with ThreadPoolExecutor(12) as callers, closing(psycopg.connect(url)) as database:
        database.execute("LOCK accounts_token")
        calls = [callers.submit(cluster.api.get, "queues/") for _ in range(12)]
        waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'accounts_token'::regclass"
        until(lambda: database.execute(waiting).fetchone() == (8,), "every thread to wait")
        assert cluster.api.http.get(f"{cluster.url}/healthz", headers={"Host": "10.1.2.3"}).json() == {"status": "ok"}
    assert all(call.result()["results"] for call in calls)


def test_receivers_that_hang_hold_no_database_connection_and_delay_no_other(seed):
    slow, healthy = free_port(), free_port()
    with Cluster(seed) as cluster, cluster.watched(), dripping(slow) as callers:
        hooks = [cluster.api.post("webhooks/", {"url": f"http://127.0.0.1:{slow}/"}) for _ in range(50)]
        hook = cluster.api.post("webhooks/", {"url": f"http://127.0.0.1:{healthy}/"})
        with receiving(healthy, hook["secret"]) as events:
            for hanging in hooks:
                cluster.api.post(f"webhooks/{hanging['id']}/ping/")
            until(lambda: len(callers) == 50, "every receiver to be called")
            cluster.api.post(f"webhooks/{hook['id']}/ping/")
            until(lambda: events)
        assert cluster.api.get(f"webhooks/{hooks[-1]['id']}/deliveries/")["results"][0]["tries"] == 0
        scheduler = psutil.Process(cluster.processes["scheduler"].pid)
        held = [database_connections(cluster, each) for each in (scheduler, *scheduler.children())]
        assert held == ([1, 2] if seed.postgres else [2])
        cluster.shut_down("scheduler")
        assert cluster.processes["scheduler"].returncode == 0
