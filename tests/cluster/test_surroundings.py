"""Redis and PostgreSQL as other people set them up."""

import json
import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from controlplane.wire.checks import ACL
from tests.support.cluster import MULLIGAN, Cluster, clean_environment, gate, mulligan
from tests.support.failover import Failover
from tests.support.servers import Redis, free_port
from tests.support.tls import TlsRedis
from tests.support.waiting import until


class Configured(Cluster):
    """With other settings for web and the scheduler."""

    def __init__(self, seed, **settings):
        super().__init__(seed)
        self.settings = settings

    def start_web(self):
        self.env |= self.settings
        super().start_web()


def doctor(env):
    return {check["name"]: check for check in json.loads(mulligan(env, "doctor", "--json").stdout)}


def test_everything_follows_a_failover(seed, tmp_path):
    with Failover(over_tcp=True) as pair, Configured(seed, MULLIGAN_REDIS_URL=pair.url) as cluster, cluster.watched():
        cluster.start_workers({"MULLIGAN_REDIS_URL": pair.url}, a=[])
        running = cluster.submit(f"{gate(tmp_path / 'go')}; echo done")
        running.wait("running")
        pair.fail_over()
        assert cluster.submit("true").wait()["state"] == "succeeded"

        pair.swap_roles()  # back again, and this time the address lags
        (tmp_path / "go").touch()
        meanwhile = cluster.submit("true")
        assert "is a replica" in doctor(cluster.env)["redis"]["message"]
        until(lambda: pair.replica.client.info("errorstats")["errorstat_READONLY"]["count"] > 30, "refused writes")
        pair.move_address()
        assert [job.wait()["state"] for job in (running, meanwhile)] == ["succeeded"] * 2
        assert (running.workers, running.wait_for_output("done")) == (["a"], "done\n")

        cluster.shut_down("a", "scheduler")
        until(lambda: cluster.submit("true") and pair.client.exists("mulligan:wake"), "web's wake-up")


def test_a_redis_in_cluster_mode_stops_all_but_web(seed):
    with Redis(options=["--cluster-enabled", "yes"]) as unfit, Cluster(seed) as cluster, cluster.watched():
        cluster.shut_down("scheduler", "web")
        cluster.env["MULLIGAN_REDIS_URL"] = unfit.url
        cluster.start_web()
        for command in (["scheduler"], ["worker"], ["up", "--port", free_port()]):
            refused = mulligan(cluster.env, *command)
            assert (refused.returncode, "cluster mode" in refused.stderr) == (2, True)

        def submit():
            with suppress(httpx.TransportError):
                return cluster.submit("true")

        assert until(submit, "web").read()["state"] == "pending"
        assert "cluster mode" in cluster.output_of("web")
        found = doctor(cluster.env)
        for name in ("redis", "redis from here"):
            assert (found[name]["level"], "cluster mode" in found[name]["message"]) == ("error", True)


def test_a_redis_that_is_down_at_the_start_is_waited_for(seed):
    with Cluster(seed) as cluster, cluster.watched():
        cluster.shut_down("scheduler")
        cluster.redis.stop()
        cluster.start_scheduler("late")
        cluster.spawn("a", [*MULLIGAN, "worker", "--name", "a"], cluster.worker_env)
        until(lambda: all("Cannot use Redis" in cluster.output_of(name) for name in ("late", "a")))
        cluster.redis.start()
        assert cluster.submit("true").wait()["state"] == "succeeded"


@pytest.mark.parametrize(
    ("fault", "cure", "said"),
    [
        ("ACL SETUSER ada resetpass >other", "ACL SETUSER ada >pw", "invalid username-password"),
        ("ACL SETUSER ada -brpop -lpush", "ACL SETUSER ada +@list", "Redis forbids"),
        ("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0", "Redis is full"),
        ("REPLICAOF 127.0.0.1 {port}", "REPLICAOF NO ONE", "is a replica"),
    ],
)
def test_so_is_one_that_refuses(seed, fault, cure, said):
    with Redis() as server:
        server.client.execute_command("ACL", "SETUSER", "ada", "on", ">pw", *ACL.split())
        url = f"unix://ada:pw@{server.socket}"
        with Configured(seed, MULLIGAN_REDIS_URL=url) as cluster, cluster.watched():
            cluster.shut_down("scheduler")
            server.client.execute_command(*fault.format(port=free_port()).split())
            cluster.start_scheduler("late")
            cluster.spawn("a", [*MULLIGAN, "worker", "--name", "a"], cluster.worker_env | cluster.settings)
            job = cluster.submit("true")
            until(lambda: all(said in cluster.output_of(name) for name in ("late", "a")))
            until(lambda: "Worker a serves" in cluster.output_of("a"))
            server.client.execute_command(*cure.split())
            assert job.wait()["state"] == "succeeded"


def test_orders_travel_over_tls_with_a_folder_of_authorities(seed):
    with TlsRedis() as server:
        url = server.tls_url("ssl_ca_path={folder}&ssl_cert_reqs=CERT_REQUIRED")
        with Configured(seed, MULLIGAN_REDIS_URL=url) as cluster, cluster.watched():
            cluster.start_workers(cluster.settings, a=[])
            assert cluster.submit("true").wait()["state"] == "succeeded"
            unchecked = cluster.env | {"MULLIGAN_REDIS_URL": server.tls_url("ssl_cert_reqs=none")}
            assert [doctor(unchecked)[name]["level"] for name in ("redis", "redis from here")] == ["ok", "error"]
            refused = mulligan(unchecked, "worker")
            assert (refused.returncode, "cannot turn the check" in refused.stderr) == (2, True)


@pytest.mark.parametrize("command", [MULLIGAN, [sys.executable, "-m", "celery", "-A", "controlplane"]])
def test_a_worker_refuses_a_url_that_it_cannot_honour(tmp_path, command):
    url = f"unix://{tmp_path}/redis.sock?ssl=true"
    env = clean_environment(MULLIGAN_DATA_DIR=str(tmp_path), MULLIGAN_REDIS_URL=url)
    refused = mulligan(env, "worker", command=command)
    assert (refused.returncode, "Begin with rediss://" in refused.stderr) == (2, True)


def test_postgresql_with_other_defaults(seed):
    if not seed.postgres:
        pytest.skip("It is about PostgreSQL.")
    defaults = {
        "DateStyle": "SQL, DMY",
        "TimeZone": "Asia/Kathmandu",
        "IntervalStyle": "sql_standard",
        "client_encoding": "LATIN1",
        "default_transaction_isolation": "serializable",
        "bytea_output": "escape",
        "standard_conforming_strings": "off",
        "extra_float_digits": "-14",
    }
    seed.postgres.execute("CREATE ROLE odd LOGIN SUPERUSER")
    for name, value in defaults.items():
        seed.postgres.execute(f"ALTER ROLE odd SET {name} = '{value}'")
    seed.postgres.execute("CREATE DATABASE odd TEMPLATE seed")
    url = seed.postgres.url("odd").replace("mulligan@", "odd@")
    with Configured(seed, MULLIGAN_DATABASE_URL=url) as cluster, cluster.watched():
        cluster.start_workers(a=[])
        job = cluster.submit(r"printf '☃\\\377'", name="☃ \\ '")
        done = job.wait()
        assert (done["state"], done["name"], job.log()) == ("succeeded", "☃ \\ '", "☃\\".encode() + b"\xff")
        assert abs(datetime.fromisoformat(done["created_at"]) - datetime.now(UTC)) < timedelta(minutes=10)
        assert cluster.api.post("queues/", {"name": "fine", "weight": 1.234567})["weight"] == 1.234567
        assert cluster.api.get("queues/fine/")["weight"] == 1.234567
        assert doctor(cluster.env)["database"]["level"] == "ok"


def test_a_database_that_is_not_utf_8_gets_a_warning(seed, tmp_path):
    if not seed.postgres:
        pytest.skip("It is about PostgreSQL.")
    seed.postgres.execute("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    env = clean_environment(MULLIGAN_DATA_DIR=str(tmp_path), MULLIGAN_DATABASE_URL=seed.postgres.url("latin"))
    done = mulligan(env, "migrate")
    assert (done.returncode, "encoding is LATIN1" in done.stderr) == (0, True)
