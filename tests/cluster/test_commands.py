import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cluster import MULLIGAN, clean_environment, mulligan
from tests.support.waiting import is_alive, until


@pytest.mark.parametrize(
    ("retries", "status", "output"), [("3", 0, "try 1\ntry 2\ntry 3\n"), ("1", 1, "try 1\ntry 2\n")]
)
def test_run_follows_a_flaky_script_across_its_retries(cluster, tmp_path, retries, status, output):
    (tmp_path / "flaky.sh").write_text(
        '#!/bin/sh\necho "try $MULLIGAN_ATTEMPT"; echo x >> tally\n[ $(wc -l < tally) = 3 ]\n'
    )
    (tmp_path / "flaky.sh").chmod(0o755)
    done = mulligan(
        cluster.env, "run", "--retries", retries, "--policy", "backoff.base=10ms", "--", "./flaky.sh", cwd=tmp_path
    )
    assert (done.returncode, done.stdout) == (status, output)
    assert f"exit 1. Retry 1 of {retries} on the same worker" in done.stderr


def test_ctrl_c_cancels_a_run(cluster):
    command = [*MULLIGAN, "run", "--", "sh", "-c", "echo $$; exec sleep 600"]
    with subprocess.Popen(command, env=cluster.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        pid = int(run.stdout.readline())
        run.send_signal(signal.SIGINT)
        assert "Cancelled by ada" in run.communicate(timeout=60)[1]
    assert (run.returncode, is_alive(pid)) == (1, False)


def test_celery_s_own_command_starts_a_worker_without_django(cluster):
    cluster.api.post("queues/", {"name": "celery-only"})
    command = [sys.executable, "-X", "importtime", "-m", "celery", "-A", "controlplane", "worker"]
    flags = ["-n", "plain", "-Q", "celery-only", "-c", "3", "--label", "kind=celery"]
    env = cluster.worker_env | {"DJANGO_SETTINGS_MODULE": "controlplane.settings", "CELERY_BROKER_URL": "memory://"}
    process = cluster.spawn("plain", command + flags, env)
    worker = cluster.await_worker("plain")
    assert (worker["queues"], worker["slots"], worker["labels"]) == (["celery-only"], 3, {"kind": "celery"})
    job = cluster.submit("true", queue="celery-only")
    job.wait("succeeded")
    process.terminate()
    assert (job.workers, process.wait(30)) == (["plain"], 0)
    assert "django.conf" not in cluster.output_of("plain")
    until(lambda: cluster.api.get("workers/plain/")["state"] == "offline")


@pytest.mark.parametrize(
    ("settings", "arguments", "said"),
    [
        ({}, ["scheduler"], "Run `mulligan migrate` first"),
        ({}, ["web", "--bind", "localhost"], "Give HOST:PORT"),
        ({}, ["worker", "--memory", "lots"], '--memory: "lots" is not a size'),
        ({"MULLIGAN_WORKER_TIMEOUT": "soon"}, ["migrate"], 'MULLIGAN_WORKER_TIMEOUT: "soon" is not a duration'),
        ({"MULLIGAN_REDIS_URL": "localhost:6379"}, ["worker"], "must begin with redis://"),
        ({"MULLIGAN_DATABASE_URL": "postgresql:///db?host=/no/such/folder"}, ["migrate"], "Cannot use the database"),
    ],
)
def test_a_command_that_is_set_up_wrongly_says_what_to_change(tmp_path, settings, arguments, said):
    done = mulligan(clean_environment(MULLIGAN_DATA_DIR=str(tmp_path), **settings), *arguments)
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr


def test_a_taken_port_is_refused(cluster):
    assert "already in use" in mulligan(cluster.env, "web", "--bind", cluster.url.removeprefix("http://")).stderr


def test_manage_py_offers_the_server_commands(cluster):
    manage = [sys.executable, str(Path(__file__).parents[2] / "manage.py")]
    assert (
        mulligan(cluster.env, "token", "create", "--user", "x", "--role", "viewer", command=manage).stdout[:4] == "mul_"
    )
