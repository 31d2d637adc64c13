from collections import Counter

import pytest

from tests.support.cluster import Cluster, gate, mulligan
from tests.support.waiting import is_alive, until


@pytest.fixture(scope="module")
def own_cluster(seed):
    with Cluster(seed) as made:
        made.start_workers(
            env={"KEY": "hunter2"}, w=["--slots", "4", "--cpus", "4", "--gpus", "3,5", "--pass-env", "KEY"]
        )
        yield made


@pytest.fixture
def cluster(own_cluster):
    with own_cluster.watched():
        yield own_cluster


def test_siblings_with_weights_three_and_one_get_slots_near_three_to_one(cluster):
    cluster.api.post("queues/", {"name": "shared", "state": "paused"})
    for name, weight in (("shared.heavy", 3), ("shared.light", 1)):
        cluster.api.post("queues/", {"name": name, "weight": weight})
        cluster.submit_many(60, "sleep 0.1", queue=name)
    cluster.api.patch("queues/shared/", {"state": "open"})
    until(lambda: not cluster.api.all("jobs/?queue=shared&state=pending,running"), "both queues to empty", 90)
    while_both_were_busy = [run.queue for run in cluster.runs if run.queue.startswith("shared")][:64]
    assert 42 <= Counter(while_both_were_busy)["shared.heavy"] <= 54


def test_a_job_that_needs_the_whole_worker_runs_amid_a_stream_of_small_ones(cluster):
    cluster.api.post("queues/", {"name": "stream", "weight": 100})
    small = cluster.submit_many(40, "sleep 0.$(($MULLIGAN_JOB_ID % 3 + 1))", queue="stream", requires={"cpus": 1})
    small[0].wait_for_run()
    large = cluster.submit("true", requires={"cpus": 4})
    small[-1].wait("succeeded"), large.wait("succeeded")
    assert large.runs[0].at < small[-1].runs[0].at


def test_a_program_sees_its_own_gpus_and_its_secret(cluster, tmp_path):
    cluster.api.post("apps/", cluster.app | {"name": "secretive", "pass_env": ["KEY"]})
    show = f'echo "[$CUDA_VISIBLE_DEVICES] $KEY."; {gate(tmp_path / "go")}'
    jobs = [cluster.submit(show, requires={"gpus": 1}) for _ in range(2)] + [cluster.submit(show, app="secretive")]
    assert [job.wait_for_output(".") for job in jobs] == ["[3] .\n", "[5] .\n", "[] ***.\n"]
    (tmp_path / "go").touch()


def test_a_worker_that_is_short_of_disk_takes_no_work_and_says_so(cluster):
    cluster.start_workers(full=["--min-free-disk", "1000PiB", "--label", "disk=full"])
    job = cluster.submit("true", requires={"labels": {"disk": "full"}})
    assert "full is short of disk" in job.wait_for_reason("no_matching_worker")
    assert job.runs == []


def test_a_drain_s_deadline_stops_the_program_and_it_reruns_after_the_resume(cluster):
    job = cluster.submit('[ "$MULLIGAN_ATTEMPT" -ge 2 ] || exec sleep 600')
    pid = job.wait_for_run().pid
    cluster.api.post("workers/w/drain/", {"deadline": "200ms"})
    job.wait("pending")
    assert not is_alive(pid)
    cluster.api.post("workers/w/resume/")
    job.wait("succeeded")
    assert job.outcomes == ["stopped", "succeeded"]


def test_ten_thousand_unplaceable_jobs_block_nobody_and_start_when_a_worker_fits(cluster):
    stuck = cluster.submit_many(10_000, priority=9, requires={"labels": {"gpu": "a100"}})
    cluster.submit("true").wait("succeeded")
    assert stuck[-1].wait_for_reason("no_matching_worker").startswith("Needs gpu=a100")

    backoff = {"scheduling_backoff.enabled": True, "scheduling_backoff.interval": "100ms"}
    cluster.api.patch("policies/global/", {"values": backoff | {"scheduling_backoff.missed_threshold": 1}})
    until(lambda: cluster.api.all(f"{stuck[0].path}events/")[-1]["data"].get("count", 0) >= 3, "three backoffs")
    cluster.submit("true").wait("succeeded")
    assert len(stuck[0].history.splitlines()) == 2

    cluster.start_workers(fit=["--label", "gpu=a100"])
    stuck[20].wait("succeeded")
    assert {worker for job in stuck[:20] for worker in job.workers} == {"fit"}
    cluster.kill("fit")


def test_a_clean_up_job_and_a_wait_outlast_a_program_that_is_slow_to_stop(cluster, tmp_path):
    stopped = tmp_path / "stopped"
    slow = cluster.submit(f"trap 'sleep 3; touch {stopped}; exit' TERM; echo up; while :; do sleep 0.1; done")
    clean_up = cluster.submit(f"test -e {stopped}", depends_on=[{"job": slow.id, "on": "any"}])
    slow.wait_for_output("up")
    assert cluster.api.post(f"{slow.path}cancel/")["stopping"]
    assert (mulligan(cluster.env, "wait", slow.id).returncode, stopped.exists()) == (1, True)
    assert clean_up.wait()["state"] == "succeeded"
