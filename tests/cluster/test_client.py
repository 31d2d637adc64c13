import json
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress

import httpx
import pytest

from mulligan import Client, Refused, WaitTimeout
from tests.support.cluster import MULLIGAN, Job, clean_environment, gate, mulligan
from tests.support.receiver import receiving
from tests.support.servers import free_port
from tests.support.waiting import until

FLAKY = 'script=echo "try $MULLIGAN_ATTEMPT"; [ $MULLIGAN_ATTEMPT = 3 ]'


def test_logs_follow_across_retries_and_show_tells_the_history(cluster):
    policy = ["--policy", "retry.local=2", "--policy", "backoff.base=1h", "--policy", "backoff.jitter=none"]
    job = int(mulligan(cluster.env, "submit", "script", FLAKY, "--name", "a\x1b[2J[b]", *policy).stdout)
    with subprocess.Popen([*MULLIGAN, "logs", "-f", str(job)], env=cluster.env, stdout=subprocess.PIPE) as logs:
        assert logs.stdout.readline() == b"try 1\n"
        assert "with no wait" in mulligan(cluster.env, "policy", f"job:{job}", "backoff.base=0").stdout
        assert (logs.stdout.read(), logs.wait(60)) == (b"try 2\ntry 3\n", 0)
    shown = mulligan(cluster.env, "show", job).stdout
    assert ("Retry 2 of 2 on the same worker" in shown, "a [2J[b]" in shown) == (True, True)


def test_an_array_from_a_spreadsheet_and_its_results(cluster, tmp_path):
    script = 'printf \'"%s"\' "$1" > "$MULLIGAN_RESULT_FILE"; [ "$1" != no ]'
    app = {"name": "zip", "command": ["sh", "-c", script, "sh", "{{zip_code}}"], "parameters": {"zip_code": {}}}
    cluster.api.post("apps/", app)
    submit, table = ("submit", "zip", "--each", "rows.csv", "--wait"), tmp_path / "rows.csv"
    table.write_text("Zip Code;\r\n007;\r\n;\r\n-1;\r\n", "utf-16")
    refused = mulligan(cluster.env, *submit, cwd=tmp_path)
    assert (refused.returncode, refused.stderr[:28]) == (2, "rows.csv: Line 4: zip_code: ")
    table.write_text("Zip Code;\r\n007;\r\n;\r\nno;\r\n", "utf-16")
    done = mulligan(cluster.env, *submit, cwd=tmp_path)
    tasks = map(json.loads, mulligan(cluster.env, "results", int(done.stdout)).stdout.splitlines())
    assert (done.returncode, [(t["state"], t["result"]) for t in tasks]) == (
        1,
        [("succeeded", "007"), ("failed", "no")],
    )


def test_a_wait_times_out_and_an_interrupt_can_cancel(cluster):
    command = [*MULLIGAN, "submit", "script", "script=exec sleep 600", "--wait", "--cancel-on-interrupt"]
    with subprocess.Popen(command, env=cluster.env, stdout=subprocess.PIPE) as waiting:
        job = Job(cluster, int(waiting.stdout.readline()))
        assert mulligan(cluster.env, "wait", job.id, "--timeout", "10ms").returncode == 5
        waiting.send_signal(signal.SIGTERM)
    assert (waiting.returncode, job.read()["state"]) == (1, "cancelled")


def test_a_drain_waits_for_what_runs(cluster, tmp_path):
    job = cluster.submit(gate(tmp_path / "go"), queue="b")
    job.wait_for_run()
    command = [*MULLIGAN, "workers", "drain", "b", "--wait", "--json"]
    with subprocess.Popen(command, env=cluster.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as drain:
        assert b"Waiting for 1 attempt" in drain.stderr.readline()
        checked = mulligan(cluster.env, "doctor")
        (tmp_path / "go").touch()
        assert json.load(drain.stdout)["running"] == 0
    cluster.api.post("workers/b/resume/")
    assert (job.read()["state"], "mulligan workers resume b" in checked.stdout) == ("succeeded", True)


def test_each_refusal_is_one_line_and_has_its_exit_code(cluster):
    for change, arguments, status, said in [
        ({}, ["submit", "scrip"], 2, 'Did you mean "script"?'),
        ({"MULLIGAN_TOKEN": "mul_wrong"}, ["jobs"], 3, "mulligan token create"),
        ({"MULLIGAN_URL": f"http://127.0.0.1:{free_port()}"}, ["queues"], 4, "Cannot reach Mulligan"),
    ]:
        done = mulligan(cluster.env | change, *arguments)
        assert (done.returncode, said in done.stderr, done.stderr.count("\n")) == (status, True, 1), done.stderr


@pytest.mark.parametrize("command", ["jobs", "usage", "suggestions"])
def test_a_filter_for_a_queue_that_is_not_there_says_so_until_it_is_made(cluster, command):
    asked = (command, "--queue", queue := f"for-{command}")
    assert f'There is no queue "{queue}".' in mulligan(cluster.env, *asked).stderr
    assert json.loads(mulligan(cluster.env, "queues", "create", queue, "--json").stdout)["name"] == queue
    assert "There is no queue" not in mulligan(cluster.env, *asked).stderr


def test_a_dry_run_says_how_much_longer_past_retries_would_have_waited(cluster):
    cluster.api.post("queues/", {"name": "default.tried"})
    cluster.api.patch("policies/queue:default.tried/", {"values": {"retry.local": 1, "backoff.base": 0}})
    cluster.submit("exit 1", queue="default.tried").wait()
    change = ("backoff.base=30s", "backoff.jitter=none", "--dry-run")
    assert (
        "1 decision would differ, 60 s more waiting."
        in mulligan(cluster.env, "policy", "queue:default.tried", *change).stdout
    )


def test_help_and_completion_load_no_server_code():
    timed = [sys.executable, "-X", "importtime", "-m", "controlplane"]
    loaded = mulligan(clean_environment(), "--help", command=timed).stderr
    assert [name for name in ("typer", "django", "celery", "httpx") if f" {name}" in loaded] == ["typer"]
    asked = {"_MULLIGAN_COMPLETE": "complete_bash", "COMP_WORDS": "mulligan workers dr", "COMP_CWORD": "2"}
    assert mulligan(clean_environment(**asked)).stdout == "drain\n"


def test_the_client_repeats_a_submission_whose_answer_was_lost_and_gets_one_job(cluster):
    port = free_port()

    def relay(listener):
        """It passes each request on, but hangs up on the first."""
        for is_answered in (False, True):
            with (
                listener.accept()[0] as caller,
                socket.create_connection(("127.0.0.1", httpx.URL(cluster.url).port)) as web,
            ):
                while not (part := caller.recv(65536)).endswith(b"}"):
                    web.sendall(part)
                web.sendall(part)
                answer = web.recv(65536)
                with suppress(TimeoutError):
                    web.settimeout(0.2)
                    answer += web.recv(65536)
                caller.sendall(answer * is_answered)

    with socket.create_server(("127.0.0.1", port)) as listener:
        threading.Thread(target=relay, args=[listener], daemon=True).start()
        with Client(f"http://127.0.0.1:{port}", cluster.seed.token) as client:
            job = client.submit("script", {"script": "echo once"}, tags=["relayed"])
    with Client(cluster.url, cluster.seed.token) as client:
        assert [found["id"] for found in client.jobs(tag="relayed")] == [job["id"]]
        assert client.wait(job["id"])["state"] == "succeeded"
        assert [client.log(attempt["id"]) for attempt in client.attempts(job["id"])] == [b"once\n"]


def test_the_client_pages_and_raises(cluster):
    with Client(cluster.url, cluster.seed.token) as client:
        later = {"app": "script", "params": {"script": "true"}, "tags": ["paged"], "not_before": "2999-01-01"}
        ids = client.submit_many([later] * 5)
        assert [job["id"] for job in client.jobs(tag="paged", page_size=2)] == ids[::-1]
        with pytest.raises(WaitTimeout):
            client.wait(ids[0], timeout=0)
        with pytest.raises(Refused) as refusal:
            client.submit("script", {"script": float("nan")})
    assert [error["attr"] for error in refusal.value.errors] == ["params.script"]


def test_a_receiver_that_is_down_and_then_returns_gets_every_event(cluster):
    port = free_port()
    hook = cluster.api.post("webhooks/", {"url": f"http://127.0.0.1:{port}/", "events": ["job.succeeded"]})
    jobs = {job.wait("succeeded")["id"] for job in cluster.submit_many(5)}
    until(lambda: cluster.api.get(f"webhooks/{hook['id']}/")["failing_since"])
    with receiving(port, hook["secret"]) as events:
        until(lambda: {event["data"]["id"] for event in events} >= jobs, "every event", 60)
    cluster.api.http.delete(f"webhooks/{hook['id']}/")


def test_an_empty_list_of_ids_matches_no_job_and_a_whole_job_is_no_id(cluster):
    with Client(cluster.url, cluster.seed.token) as client:
        job = client.submit("script", {"script": "true"})
        assert [len(list(client.jobs(id=ids))) for ids in ([], [job["id"]])] == [0, 1]
        with pytest.raises(TypeError, match="Give an id"):
            client.wait(job)
