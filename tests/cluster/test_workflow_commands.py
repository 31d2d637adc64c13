"""Workflows in the terminal and in the client."""

import json
import signal
import subprocess
from datetime import date
from pathlib import Path

import pytest

from mulligan import Client, ClientError, JobFailed, Refused, WaitTimeout
from tests.support.cluster import MULLIGAN, gate, mulligan

ROOT = Path(__file__).parents[2]
NO_RETRY = {"retry.local": 0, "retry.reput": 0}


@pytest.fixture
def client(cluster):
    with Client(cluster.env["MULLIGAN_URL"], cluster.seed.token) as made:
        yield made


def script(name, text, **fields):
    return {"name": name, "app": "script", "params": {"script": text}, "policy": NO_RETRY} | fields


def test_the_example_applies_and_runs_by_hand_and_from_its_schedule(cluster, client):
    example = ROOT / "examples/workflow.yaml"
    workflow = example.read_text().partition("workflows:")[2].partition("\n\n")[0]
    assert workflow in (ROOT / "docs/workflows.md").read_text()
    assert "workflows: nightly" in mulligan(cluster.env, "apply", example).stdout
    client.call("PATCH", "schedules/nightly/", {"enabled": False})

    done = mulligan(cluster.env, "workflow", "run", "nightly", "day=007", "--wait")
    assert (done.returncode, '{"loaded": [9, 9]}' in done.stdout) == (0, True)
    assert "Step alert is skipped" in done.stderr
    done = mulligan(cluster.env, "schedules", "run", "nightly", "--at", "2024-01-31", "--wait", "--json")
    run = client.run(json.loads(done.stdout)["run"])
    assert (run["state"], run["params"]) == ("succeeded", {"day": "2024-01-31"})
    assert "workflow nightly" in mulligan(cluster.env, "schedules").stdout

    started = client.run_schedule("nightly", at=date(2024, 2, 1))
    assert client.step_result(client.wait_for_run(started["run"], 60), "clean") == [16, 16]
    with pytest.raises(ClientError, match="its state is skipped"):
        client.step_result(started["run"], "alert")
    assert len(list(client.runs(schedule="nightly", state=["failed", "succeeded"]))) == 2


def test_a_failure_says_what_to_do_and_a_retry_finishes_the_run(cluster, client, tmp_path):
    # Together more than one answer shows.
    large = """printf '"%0900000d"' 0 > "$MULLIGAN_RESULT_FILE" """
    steps = [script("many", large, each=[*range(5)]), script("load", f"echo no disk >&2; test -e {tmp_path}/fixed")]
    cluster.api.post("workflows/", {"name": "fragile", "steps": steps})
    done = mulligan(cluster.env, "workflow", "run", "fragile", "--wait", "--idempotency-key", "fragile")
    run = client.run_workflow("fragile", idempotency_key="fragile")
    assert (done.returncode, done.stdout.split()[0]) == (1, str(run["id"]))
    for said in ("Step load failed", f"mulligan logs {run['steps'][1]['job']}", f"mulligan workflow retry {run['id']}"):
        assert said in done.stderr
    with pytest.raises(JobFailed, match="no disk"):
        client.step_result(run["id"], "load")
    assert run["steps"][0]["result_omitted"]
    assert client.step_result(run, "many") == ["0" * 900_000] * 5

    (tmp_path / "fixed").touch()
    assert mulligan(cluster.env, "workflow", "retry", run["id"], "--latest", "--wait").returncode == 0
    assert f"mulligan workflow result {run['id']} many" in mulligan(cluster.env, "workflow", "show", run["id"]).stdout


def test_ctrl_c_cancels_a_run_only_if_asked(cluster, client, tmp_path):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it, and so would its children
    cluster.api.post("workflows/", {"name": "endless", "steps": [script("a", gate(tmp_path / "never"))]})
    for flags, state in (([], "running"), (["--cancel-on-interrupt"], "cancelled")):
        command = [*MULLIGAN, "workflow", "run", "endless", "--wait", *flags]
        with subprocess.Popen(command, env=cluster.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as waiting:
            run = int(waiting.stdout.readline())
            assert any(b"Step a is running" in line for line in waiting.stderr)
            waiting.send_signal(signal.SIGINT)
            waiting.communicate(timeout=60)
        assert (waiting.returncode != 0, client.run(run)["state"]) == (True, state)
    [left] = client.runs(workflow="endless", state="running")
    with pytest.raises(WaitTimeout, match=f"Run {left['id']} is not finished"):
        client.wait_for_run(left["id"], 0.1)
    assert mulligan(cluster.env, "workflow", "cancel", left["id"]).stdout == f"Run {left['id']} is cancelled.\n"


def test_a_server_without_the_routes_is_named_as_too_old(cluster):
    with Client(f"{cluster.env['MULLIGAN_URL']}/api/without", cluster.seed.token) as old:
        for call in (lambda: old.run_workflow("x"), lambda: list(old.runs()), lambda: old.run_schedule("x")):
            with pytest.raises(Refused, match=r'/"\. .* need a server newer than 0\.1\.0\.$'):
                call()
