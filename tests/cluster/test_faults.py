import base64
import json
import signal
import subprocess
import sys
from datetime import datetime
from itertools import pairwise

import pytest

from tests.support.cluster import MULLIGAN, Cluster, Job, gate
from tests.support.waiting import freeze, is_alive, until

AT_ONCE = {"backoff.base": 0}
FIRST_RUN_HANGS = '[ "$MULLIGAN_ATTEMPT" != 1 ] || { (setsid sleep 600 & echo $!); echo $$ up; sleep 600; }'


@pytest.fixture(scope="module")
def fragile_cluster(seed):
    with Cluster(seed, worker_timeout="6s") as made:
        yield made


@pytest.fixture
def cluster(fragile_cluster, request):
    """With one worker of this test's own, whose name is `cluster.worker`."""
    fragile_cluster.worker = name = request.node.name[5:45].replace("[", "-").replace("]", "")
    fragile_cluster.start_workers(**{name: []})
    with fragile_cluster.watched():
        yield fragile_cluster
    for leftover in set(fragile_cluster.processes) - {"web", "scheduler"}:
        fragile_cluster.api.http.post(f"workers/{leftover}/drain/")
        fragile_cluster.kill(leftover)


def hanging_job(cluster, **policy):
    job = cluster.submit(FIRST_RUN_HANGS, policy=AT_ONCE | policy)
    return job, [int(pid) for pid in job.wait_for_output("up").split()[:2]]


def orders_queue(cluster):
    home = cluster.folder / "workers" / "workers" / cluster.worker
    return f"mulligan.orders.{cluster.worker}.{(home / 'incarnations').read_text().split()[-1]}"


def test_a_message_delivered_twice_runs_once(cluster):
    worker, queue, redis = cluster.processes[cluster.worker], orders_queue(cluster), cluster.redis.client
    with redis.monitor() as monitor:
        job = cluster.submit("true")
        job.wait("succeeded")
        redis.echo("seen")
        commands = iter(lambda: monitor.next_command()["command"], "ECHO seen")
        messages = [command.split(" ", 2)[2] for command in commands if command.startswith(f"LPUSH {queue} ")]
    assert any("assignments" in decoded(message) for message in messages)
    redis.lpush(queue, *messages, *messages)
    cluster.submit("true").wait("succeeded")  # orders are taken in sequence, so the copies have been
    assert (len(job.runs), job.outcomes, worker.poll()) == (1, ["succeeded"], None)


def decoded(message):
    return base64.b64decode(json.loads(message)["body"]).decode()


def test_a_killed_worker_s_programs_die_and_its_jobs_rerun_elsewhere(cluster):
    job, pids = hanging_job(cluster)
    cluster.start_workers(heir=[])
    cluster.kill(cluster.worker)
    until(lambda: not any(map(is_alive, pids)), "the guardian")
    job.wait("succeeded")
    assert (job.workers, job.outcomes) == ([cluster.worker, "heir"], ["lost", "succeeded"])


def test_a_frozen_worker_that_wakes_kills_what_was_replaced(cluster):
    """An exclusive attempt is killed sooner, by the guardian, before its successor starts."""
    job, pids = hanging_job(cluster)
    exclusive, its_pids = hanging_job(cluster, **{"attempt.exclusive": True})
    cluster.start_workers(stand_in=[])
    freeze(cluster.processes[cluster.worker].pid)
    exclusive.wait_for_run(2)
    assert (list(map(is_alive, its_pids)), list(map(is_alive, pids))) == ([False, False], [True, True])
    job.wait("succeeded"), exclusive.wait("succeeded")
    cluster.processes[cluster.worker].send_signal(signal.SIGCONT)
    until(lambda: not any(map(is_alive, pids)), "the stale program to be killed")
    until(lambda: cluster.api.get(f"workers/{cluster.worker}/")["state"] == "online")
    assert job.outcomes == ["lost", "succeeded"]


def test_a_finish_survives_the_loss_of_scheduler_redis_and_worker(cluster, tmp_path):
    job = cluster.submit(f"{gate(tmp_path / 'go')}; echo done")
    job.wait_for_run()
    cluster.kill("scheduler")
    (tmp_path / "go").touch()
    spool = cluster.folder / "workers" / "workers" / cluster.worker / "spool"
    until(lambda: any(path.stat().st_size for path in spool.iterdir()), "the spool")
    cluster.kill(cluster.worker)
    cluster.redis.client.flushall()
    cluster.start_scheduler()
    cluster.start_workers(**{cluster.worker: []})
    job.wait("succeeded")
    assert (len(job.runs), job.outcomes, job.log()) == (1, ["succeeded"], b"done\n")


def test_a_redis_outage_longer_than_the_timeout_costs_no_work_but_what_is_exclusive(cluster, tmp_path):
    running = cluster.submit(f"echo before; {gate(tmp_path / 'go')}; echo during; sleep 7; touch {tmp_path}/over")
    exclusive, _ = hanging_job(cluster, **{"attempt.exclusive": True})
    running.wait_for_run()
    cluster.redis.stop()
    (tmp_path / "go").touch()
    accepted = cluster.submit("true")
    until((tmp_path / "over").exists, "the outage to outlast the worker timeout")
    cluster.redis.start()
    running.wait("succeeded"), accepted.wait("succeeded"), exclusive.wait("succeeded")
    assert exclusive.outcomes == ["lost", "succeeded"]
    assert (running.outcomes, len(running.runs), running.log()) == (["succeeded"], 1, b"before\nduring\n")


def test_emptying_redis_again_and_again_loses_and_repeats_nothing(cluster):
    jobs = cluster.submit_many(30, "echo out", tags=["flushed"])
    for count in range(3, 30, 3):
        jobs[count].wait_for_run()
        cluster.redis.client.flushall()
    until(lambda: len(cluster.api.all("jobs/?tag=flushed&state=succeeded")) == 30, "all jobs", 90)
    assert [len(job.runs) for job in jobs] == [1] * 30
    until(lambda: all(job.log() == b"out\n" for job in jobs), "all logs")


def test_sigterm_drains_and_a_second_one_stops_the_programs(cluster, tmp_path):
    worker = cluster.processes[cluster.worker]
    short = cluster.submit(gate(tmp_path / "go"))
    long, pids = hanging_job(cluster, **{"retry.lost": 0})
    short.wait_for_run()
    worker.send_signal(signal.SIGTERM)
    until(lambda: cluster.api.get(f"workers/{cluster.worker}/")["state"] == "draining")
    (tmp_path / "go").touch()
    short.wait("succeeded")
    worker.send_signal(signal.SIGTERM)
    assert (worker.wait(30), any(map(is_alive, pids))) == (0, False)
    until(lambda: cluster.api.get(f"workers/{cluster.worker}/")["state"] == "offline")
    until(lambda: not cluster.redis.client.keys(f"*{cluster.worker}*"), "its queue to be deleted")
    cluster.start_workers(successor=[])
    long.wait("succeeded")
    assert long.outcomes == ["stopped", "succeeded"]


@pytest.mark.parametrize(("machine", "status"), [("workers", 2), ("elsewhere", 1)])
def test_twin_is_refused(cluster, machine, status):
    env = cluster.worker_env | {"MULLIGAN_DATA_DIR": str(cluster.folder / machine)}
    assert cluster.spawn(machine, [*MULLIGAN, "worker", "--name", cluster.worker], env).wait(60) == status
    assert "is already running" in cluster.output_of(machine)
    cluster.submit("true").wait("succeeded")


def test_a_standby_scheduler_takes_over_and_a_schedule_fires_once_for_each_time(cluster):
    job = {"app": "script", "params": {"script": "true"}}
    cluster.api.post("schedules/", {"name": "tick", "cron": "* * * * * *", "overlap": "allow", "job": job})
    cluster.start_scheduler("standby")
    until(lambda: "Standing by" in cluster.output_of("standby"))
    cluster.kill("scheduler")
    cluster.processes["scheduler"] = cluster.processes.pop("standby")
    cluster.submit("true").wait("succeeded")
    cluster.api.http.delete("schedules/tick/")
    times = [datetime.fromisoformat(job["scheduled_at"]) for job in cluster.api.all("jobs/?schedule=tick")]
    assert {(later - earlier).total_seconds() for later, earlier in pairwise(times)} == {1}
    until(lambda: not cluster.api.all("jobs/?schedule=tick&state=pending,running"))


def test_a_wait_outlasts_a_restart_of_the_server(cluster, tmp_path):
    command = [*MULLIGAN, "submit", "script", f"script={gate(tmp_path / 'go')}", "--wait"]
    with subprocess.Popen(command, env=cluster.env, stdout=subprocess.PIPE) as waiting:
        Job(cluster, int(waiting.stdout.readline())).wait_for_run()
        cluster.kill("web")
        (tmp_path / "go").touch()
        cluster.start_web()
    assert waiting.returncode == 0


# Reproduces Celery's fault: its event loop goes on, but no longer asks Redis for messages.
GOES_DEAF = """
import signal, sys
from controlplane.celery import app
from controlplane.worker.options import read_options
worker = app.Worker(options=read_options(name="deaf", label=["ears=no"]))
def deafen(*_):
    worker.hub.on_tick.clear()
    print("deafened", flush=True)
signal.signal(signal.SIGUSR2, deafen)
worker.start()
"""


def test_the_watchdog_reconnects_a_consumer_that_has_gone_deaf(cluster):
    process = cluster.spawn("deaf", [sys.executable, "-c", GOES_DEAF], cluster.worker_env)
    cluster.await_worker("deaf")
    process.send_signal(signal.SIGUSR2)
    until(lambda: "Reconnecting" in cluster.output_of("deaf"), "the watchdog")
    cluster.submit("true", requires={"labels": {"ears": "no"}}, policy=AT_ONCE).wait("succeeded")
