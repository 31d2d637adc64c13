"""`?wait=` on real web processes."""

import json
import signal
from contextlib import ExitStack, contextmanager
from http.client import HTTPResponse
from select import select

import pytest

from controlplane.wire.ends import EndNotices
from mulligan import Client, WaitTimeout
from tests.support.cluster import Job, gate, mulligan
from tests.support.servers import free_port
from tests.support.waiting import until
from tests.support.web import JOB, sending, serving

LATER = {"not_before": "2999-01-01"}


@contextmanager
def web(cluster, setup="", **constants):
    """Another web process, with other values for the constants of its waiters."""
    program = f"""
import os
{setup}
from controlplane.cli import main, server
server.load("apps.api.waiters._room").__globals__.update({constants!r})
main.main()"""
    port = free_port()
    with serving(cluster, port, "-c", program, "web", "--bind", f"127.0.0.1:{port}") as url:
        yield url


def asking(cluster, url, path, body=b"", token=None):
    headers = f"Host: localhost\r\nAuthorization: Bearer {token or cluster.seed.token}\r\nContent-Length: {len(body)}"
    return sending(url, f"{'POST' if body else 'GET'} /api/v1/{path} HTTP/1.1\r\n{headers}\r\n\r\n".encode() + body)


def answer_on(connection):
    """It must come within the socket's 20 s, so a wait of 60 s cannot have run out."""
    with HTTPResponse(connection) as response:
        response.begin()
        return response.status, json.loads(response.read())


def subscribers(cluster):
    return cluster.redis.client.pubsub_numsub("mulligan:ends:0")[0][1]


def is_held(connection):
    return not select([connection], [], [], 0.3)[0]


def test_a_notice_ends_the_wait_whoever_ends_the_job(cluster, tmp_path):
    finishing, cancelled = cluster.submit(gate(tmp_path / "go")), cluster.submit("true", **LATER)
    with web(cluster, _CHECK_EVERY=600, _CHECK_WITHOUT_NOTICES=600) as url:
        others = subscribers(cluster)
        with (
            asking(cluster, url, f"{finishing.path}?wait=60s") as first,
            asking(cluster, url, f"{cancelled.path}?wait=1m") as second,
        ):
            until(lambda: subscribers(cluster) > others, "the subscription")
            EndNotices(cluster.redis.url).publish([finishing.id])  # a false one
            assert is_held(first)
            (tmp_path / "go").touch()
            assert answer_on(first)[1]["state"] == "succeeded"
            assert is_held(second)
            cluster.api.post(f"{cancelled.path}cancel/")
            assert answer_on(second)[1]["state"] == "cancelled"

        body = json.dumps({"app": "script", "params": {"script": 'echo 7 > "$MULLIGAN_RESULT_FILE"'}, "tags": ["held"]})
        for _ in range(5):
            with asking(cluster, url, "jobs/?wait=60s", body.encode()) as submitting:
                status, job = answer_on(submitting)
            assert (status, job["state"], job["result"]) == (201, "succeeded", 7)
        assert len(cluster.api.all("jobs/?tag=held")) == 5


def test_without_redis_the_shared_check_ends_the_wait(cluster, tmp_path):
    job = cluster.submit("true", **LATER)
    with (
        web(cluster, f"os.environ['MULLIGAN_REDIS_URL'] = 'unix://{tmp_path}/none'") as url,
        asking(cluster, url, f"{job.path}?wait=60s") as waiting,
    ):
        assert is_held(waiting)
        cluster.api.post(f"{job.path}cancel/")
        assert answer_on(waiting)[1]["state"] == "cancelled"


def test_a_job_that_is_stopping_is_waited_for_and_a_timeout_gives_the_job_as_it_is(cluster, tmp_path):
    job = cluster.submit(f"trap '' TERM; echo up; {gate(tmp_path / 'go')}")
    job.wait_for_output("up")
    assert cluster.api.get(f"{job.path}?wait=50ms")["state"] == "running"
    with asking(cluster, cluster.url, f"{job.path}?wait=60s") as waiting:
        assert cluster.api.post(f"{job.path}cancel/")["stopping"]
        assert is_held(waiting)
        (tmp_path / "go").touch()
        assert answer_on(waiting)[1]["stopping"] is False
    held = cluster.api.http.post("jobs/?wait=50ms", content=JOB)
    assert (held.status_code, held.json()["state"]) == (201, "pending")
    assert held.headers["Location"] == f"/api/v1/jobs/{held.json()['id']}/"


def test_access_is_checked_before_the_wait(cluster):
    job = cluster.submit("true", **LATER)
    other = mulligan(cluster.env, "token", "create", "--user", "narrow", "--role", "viewer", "--apps", "slow-script")
    for token, status in (("mul_wrong", 401), (other.stdout.strip(), 404)):
        with asking(cluster, cluster.url, f"{job.path}?wait=60s", token=token) as refused:
            assert answer_on(refused)[0] == status


def test_a_client_that_hangs_up_frees_its_place(cluster):
    path = f"{cluster.submit('true', **LATER).path}?wait=60s"

    def finds_room():
        with asking(cluster, url, path) as another:
            return is_held(another)

    with web(cluster, MOST_WAITERS=1) as url:
        with asking(cluster, url, path) as first:
            assert is_held(first)
            with asking(cluster, url, path) as second:
                assert answer_on(second)[1]["state"] == "pending"
            assert not finds_room()
        until(finds_room, "the place", 10)


def test_a_wait_for_a_run_ends_with_its_last_program(cluster, tmp_path):
    step = {"name": "a", "app": "script", "params": {"script": "{{params.script}}"}}
    cluster.api.post("workflows/", {"name": "held", "parameters": {"script": {}}, "steps": [step]})
    stubborn = f"trap '' TERM; touch {tmp_path}/began; {gate(tmp_path / 'stop')}"
    cancelled = cluster.api.post("workflows/held/runs/", {"params": {"script": stubborn}})["id"]
    body = json.dumps({"params": {"script": gate(tmp_path / "go")}}).encode()
    with web(cluster, _CHECK_EVERY=600, _CHECK_WITHOUT_NOTICES=600) as url:
        others = subscribers(cluster)
        with (
            asking(cluster, url, "workflows/held/runs/?wait=60s", body) as starting,
            asking(cluster, url, f"runs/{cancelled}/?wait=60s") as reading,
        ):
            until(lambda: subscribers(cluster) > others and (tmp_path / "began").exists(), "the first program")
            (tmp_path / "go").touch()
            status, run = answer_on(starting)
            assert (status, run["state"], len(cluster.api.all("workflows/held/runs/"))) == (201, "succeeded", 2)
            cluster.api.post(f"runs/{cancelled}/cancel/")
            assert is_held(reading)
            (tmp_path / "stop").touch()
            run = answer_on(reading)[1]
            assert (run["state"], run["stopping"]) == ("cancelled", False)


def test_many_waiters_hold_no_thread_and_do_not_hold_up_sigterm(cluster):
    job = cluster.submit("true", **LATER)
    with web(cluster) as url, ExitStack() as stack:
        submitting = stack.enter_context(asking(cluster, url, "jobs/?wait=60s", JOB))
        waiting = [stack.enter_context(asking(cluster, url, f"{job.path}?wait=60s")) for _ in range(100)]
        with asking(cluster, url, job.path) as ordinary:
            assert answer_on(ordinary)[0] == 200
        assert not select([submitting, *waiting], [], [], 0.3)[0]
        cluster.processes["other"].send_signal(signal.SIGTERM)
        status, submitted = answer_on(submitting)
        assert (status, Job(cluster, submitted["id"]).read()["state"]) == (201, "pending")
        assert {answer_on(connection)[0] for connection in waiting} <= {200, 503}
        assert cluster.processes["other"].wait(30) == 0


def test_under_wsgi_the_answer_comes_at_once_and_the_client_does_not_spin(cluster):
    port, job = free_port(), cluster.submit("true", **LATER)
    flags = f"-m granian --interface wsgi --blocking-threads 2 --port {port} controlplane.wsgi:application"
    with serving(cluster, port, *flags.split()) as url, Client(url, cluster.seed.token) as client:
        with asking(cluster, url, f"{job.path}?wait=60s") as waiting:
            assert answer_on(waiting)[1]["state"] == "pending"
        looks = []
        with pytest.raises(WaitTimeout):
            client.wait(job.id, 0.5, looks.append)
        assert 1 <= len(looks) <= 12
        assert client.call_app("script", script='echo 7 > "$MULLIGAN_RESULT_FILE"') == 7
