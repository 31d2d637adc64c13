import json
import subprocess
import sys
from pathlib import Path

import psutil

from tests.support.cluster import MULLIGAN, clean_environment, mulligan
from tests.support.servers import Redis, free_port, require
from tests.support.up import running_up
from tests.support.waiting import is_alive, until

ROOT = Path(__file__).parents[2]
UP = [*MULLIGAN, "up"]


def test_a_job_posted_with_curl_to_a_fresh_scripts_run(tmp_path):
    program = require("curl", package="curl")
    with running_up([ROOT / "scripts" / "run"], tmp_path) as up:

        def curl(path, *options):
            header = f"Authorization: Bearer {up.token}"
            return subprocess.check_output(
                [program, "-sf", "--noproxy", "*", "-H", header, f"{up.url}/api/v1/{path}", *options]
            )

        curl("apps", "-d", '{"name": "hello", "command": ["echo", "hello, world"]}')
        job = json.loads(curl("jobs", "-d", '{"app": "hello"}'))["id"]
        until(lambda: json.loads(curl(f"jobs/{job}"))["state"] == "succeeded")
        [attempt] = json.loads(curl(f"jobs/{job}/attempts"))["results"]
        assert curl(f"attempts/{attempt['id']}/log") == b"hello, world\n"
        assert (tmp_path / "data").stat().st_mode & 0o077 == 0


def test_the_demo_s_jobs_fail_retry_and_move(tmp_path):
    with running_up(UP, tmp_path, "--demo", "--slots", "4") as up:

        def seen():
            attempts = [a for job in up.api.all("jobs/?tag=demo") for a in up.api.all(f"jobs/{job['id']}/attempts/")]
            actions = {a["decision"]["action"] for a in attempts if a["decision"]}
            return actions >= {"retry_local", "reput"} and any(a["queue"] == "demo.big" for a in attempts)

        until(seen, "retries and a move", 60)
        until(lambda: {job["kind"] for job in up.api.all("jobs/?tag=demo")} == {"single", "array", "group", "service"})
        until(lambda: up.api.all("jobs/?reason=scheduling_backoff"))
        until(lambda: "demo-resize" in up.api.get("workers/local-1/")["quarantined_apps"], "a quarantine", 60)
        until(lambda: {run["state"] for run in up.api.all("runs/")} >= {"succeeded", "failed"}, "runs that end", 60)
        assert up.api.all("runs/?state=failed")[0]["reason"]["message"].startswith("Step load failed.")


def test_up_restarts_a_child_and_after_sigkill_leaves_nothing_and_starts_again(tmp_path):
    data = " ".join(["a data folder whose path is too long for a socket"] * 2)
    with running_up(UP, tmp_path, "--workers", "1", data=data) as up:
        assert up.password
        second = subprocess.run(UP, env=up.env, capture_output=True, text=True)
        assert (second.returncode, "already running" in second.stderr) == (2, True)
        [scheduler] = [child for child in up.family if child.cmdline()[-1:] == ["scheduler"]]
        scheduler.kill()
        script = f'[ "$MULLIGAN_ATTEMPT" -ge 2 ] || {{ echo $$ > {tmp_path}/pid; exec sleep 600; }}'
        job = up.api.post("jobs/run/", {"command": ["sh", "-c", script], "policy": {"backoff.base": 0}})["id"]
        pid = int(until(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text()))
        up.family += psutil.Process(up.process.pid).children(recursive=True)
        up.process.kill()
    assert not is_alive(pid)

    with running_up(["env", "MULLIGAN_LOG_FORMAT=json", *UP], tmp_path, "--workers", "1", data=data) as again:
        assert (again.password, again.token) == (None, up.token)
        until(lambda: again.api.get(f"jobs/{job}/")["state"] == "succeeded")
    logged = [json.loads(line) for line in (tmp_path / "up.log").read_text().splitlines() if line.startswith("{")]
    assert "Scheduling." in [entry["message"] for entry in logged]


def test_a_backup_of_sqlite_is_taken_while_it_runs_and_opens_elsewhere(tmp_path):
    (tmp_path / "restored").mkdir()
    with running_up(UP, tmp_path, "--workers", "0") as up:
        job = up.api.post("jobs/run/", {"command": ["true"]})["id"]
        assert [mulligan(up.env, "backup", tmp_path / "restored" / "db.sqlite3").returncode for _ in "12"] == [0, 2]
    with running_up(UP, tmp_path, "--workers", "1", data="restored") as again:
        until(lambda: again.api.get(f"jobs/{job}/")["state"] == "succeeded")


_PROJECT = """
import os
from celery import Celery

app = Celery("proj", fixups=set())

@app.task(rate_limit="0.5/s")
def surroundings():
    return [os.environ[name] for name in ("DJANGO_SETTINGS_MODULE", "CELERY_BROKER_URL")]
"""


def test_up_runs_a_celery_project_in_the_environment_that_the_user_had(tmp_path):
    (tmp_path / "proj.py").write_text(_PROJECT)
    with Redis() as redis:
        broker = redis.url.replace("unix://", "redis+socket://")
        env = ["DJANGO_SETTINGS_MODULE=proj.settings", f"CELERY_BROKER_URL={broker}", f"CELERY_RESULT_BACKEND={broker}"]
        flags = ["-A", "proj", "--python", sys.executable, "-Qhigh,celery", "-c", "3"]
        with running_up(["env", *env, *UP], tmp_path, *flags) as up:
            [worker] = up.api.all("workers/")
            assert (worker["slots"], worker["queues"]) == (3, ["high", "celery"])
            call = [sys.executable, "-c", "import proj; print(*proj.surroundings.delay().get(60))"]
            assert subprocess.check_output(["env", *env, *call], cwd=tmp_path, text=True) == f"proj.settings {broker}\n"
            assert up.api.get("apps/proj.surroundings/")["rate_limit"] == "1/2s"
    assert "Try a task" in (tmp_path / "up.log").read_text()


def test_up_ends_with_the_error_of_a_project_that_cannot_be_imported(tmp_path):
    (tmp_path / "proj.py").write_text("import missing_library")
    env, up = clean_environment(MULLIGAN_DATA_DIR=str(tmp_path / "data")), [*UP, "--port", str(free_port())]
    for flags, error in [
        (["-A", "proj", "--python", sys.executable], "No module named 'missing_library'"),
        (["-A", "proj", "--detach"], "cannot be honoured"),
        (["-Q", "mail"], "need -A"),
    ]:
        done = subprocess.run([*up, *flags], env=env, cwd=tmp_path, capture_output=True, text=True, timeout=90)
        assert (done.returncode, error in done.stderr.splitlines()[-1]) == (2, True), done.stderr
