import json

import pytest

from tests.support.cluster import Job, gate
from tests.support.waiting import is_alive, until

FAMILY = "sleep 600 & echo $!; (trap '' TERM; exec sleep 600) & echo $!; echo $$ up; wait"


def test_four_ends_are_four_outcomes(cluster):
    missing = Job(cluster, cluster.api.post("jobs/run/", {"command": ["no-such-program"]})["id"])
    jobs = [cluster.submit("kill -KILL $$"), cluster.submit("exit 137")]
    jobs += [cluster.submit("sleep 600", policy={"attempt.timeout": "300ms"}), missing]
    for job in jobs:
        job.wait("failed")
    assert [tuple(job.attempts[0][field] for field in ("outcome", "exit_code", "signal")) for job in jobs] == [
        ("signal", None, "SIGKILL"),
        ("exit", 137, None),
        ("timeout", None, "SIGTERM"),
        ("launch_error", None, None),
    ]
    assert 'There is no program "no-such-program"' in missing.read()["reason"]["message"]


@pytest.mark.parametrize("outcome", ["cancelled", "timeout"])
def test_a_cancel_or_a_timeout_leaves_no_child_behind(cluster, outcome):
    job = cluster.submit(
        FAMILY, policy={"attempt.kill_grace": "200ms", "attempt.timeout": 3 if outcome == "timeout" else None}
    )
    *pids, _ = job.wait_for_output("up").split()
    if outcome == "cancelled":
        assert all(is_alive(int(pid)) for pid in pids)
        cluster.api.post(f"{job.path}cancel/")
    until(lambda: job.outcomes == [outcome], outcome)
    assert [is_alive(int(pid)) for pid in pids] == [False] * 3


def test_a_parameter_reaches_the_program_as_one_argument(cluster):
    (cluster.folder / "x").touch()
    job = cluster.submit("true", "; rm -rf x $(id)", "", "{{script}} é\n")
    job.wait("succeeded")
    assert job.runs[0].arguments == ["; rm -rf x $(id)", "", "{{script}} é\n"]
    assert (cluster.folder / "x").exists()


def test_output_is_there_while_it_runs_and_the_result_when_it_ends(cluster, tmp_path):
    job = cluster.submit(
        f"""echo early; {gate(tmp_path / "go")}; printf 'a\\0\\377' >&2; echo '{{"n": 1}}' >$MULLIGAN_RESULT_FILE"""
    )
    job.wait_for_output("early")
    (tmp_path / "go").touch()
    job.wait("succeeded")
    assert (job.log(), job.log("stderr")) == (b"early\n", b"a\x00\xff")
    assert cluster.api.all(f"{job.path}tasks/")[0]["result"] == {"n": 1}


def test_a_loud_program_keeps_its_head_and_its_tail(cluster):
    job = cluster.submit("seq 3000000", policy={"attempt.log_limit": "2MiB"})
    job.wait("succeeded")
    whole = "".join(f"{n}\n" for n in range(1, 3_000_001)).encode()
    gap = f"\n[... {len(whole) - 2**21:,} bytes not kept ...]\n".encode()
    assert job.log() == whole[: 2**20] + gap + whole[-(2**20) :]


def test_a_chunked_body_is_read(cluster):
    body = json.dumps({"app": "script", "params": {"script": "true"}}).encode()
    assert cluster.api.http.post("jobs/", content=iter([body[:9], body[9:]])).status_code == 201


def test_a_filter_on_a_program_s_output_may_finish_by_default(cluster, tmp_path):
    job = cluster.submit(f"bash -c 'exec > >(sleep 0.2; sort > {tmp_path}/out); seq 5000'")
    job.wait("succeeded")
    assert len((tmp_path / "out").read_text().split()) == 5000


def test_a_daemon_with_no_marker_does_not_outlive_a_killed_worker(cluster):
    job = cluster.submit("env -i setsid sh -c 'sleep 600 & echo $! up'; sleep 600", policy={"retry.lost": 0})
    daemon = int(job.wait_for_output("up").split()[0])
    assert is_alive(daemon)
    cluster.crash_worker(job.workers[0])
    assert not is_alive(daemon)
