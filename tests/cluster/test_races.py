import random
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.support.waiting import until

JOB = {"app": "script", "params": {"script": "true"}}


def in_parallel(count, call):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(call, range(count)))


def test_fifty_parallel_posts_with_one_key_make_one_job(cluster):
    key = uuid.uuid4().hex
    answers = in_parallel(
        50, lambda _: cluster.api.http.post("jobs/", json=JOB | {"tags": [key]}, headers={"Idempotency-Key": key})
    )
    assert Counter(answer.status_code for answer in answers) == {201: 1, 200: 49}
    [job] = until(lambda: cluster.api.all(f"jobs/?tag={key}&state=succeeded"))
    assert {answer.json()["id"] for answer in answers} == {job["id"]}
    assert sum(run.job_id == str(job["id"]) for run in cluster.runs) == 1


def test_parallel_posts_do_not_overfill_a_queue(cluster):
    cluster.api.post("queues/", {"name": "small", "max_pending": 5})
    answers = in_parallel(20, lambda _: cluster.api.http.post("jobs/", json=JOB | {"queue": "small"}))
    assert Counter(answer.status_code for answer in answers) == {201: 5, 429: 15}


def test_of_parallel_edits_from_one_revision_one_wins(cluster):
    cluster.api.post("queues/", {"name": "contested"})

    def edit(n):
        body = {"values": {"retry.local": n + 1}}
        return cluster.api.http.patch("policies/queue:contested/", json=body, headers={"If-Match": '"0"'}).status_code

    assert Counter(in_parallel(10, edit)) == {200: 1, 412: 9}


def test_cancels_and_dependants_that_race_with_the_scheduler_leave_every_job_consistent(cluster):
    jobs = cluster.submit_many(60, "exit 1", policy={"retry.local": 2, "backoff.base": 0}, tags=["race"])

    def meddle(lane):
        for job in random.Random(lane).sample(jobs[lane::6], 10):
            cluster.submit("true", depends_on=[{"job": job.id, "on": "any"}], tags=["race"])
            if job.id % 2:
                assert cluster.api.http.post(f"{job.path}cancel/").status_code in (200, 409)

    in_parallel(6, meddle)
    until(lambda: not cluster.api.all("jobs/?tag=race&state=pending,running,backoff"), "every job to end", 90)
    until(lambda: not any(worker["running"] for worker in cluster.api.all("workers/")), "every attempt to end")
    for job in cluster.api.all("jobs/?tag=race"):
        assert {state for state, count in job["counts"].items() if count} == {job["state"]}
        assert job["state"] == "succeeded" or not job["depends_on"]
    assert all(len(job.runs) == 3 for job in jobs if job.id % 2 == 0)
    assert max(Counter((run.job_id, run.task_index, run.attempt) for run in cluster.runs).values()) == 1


def test_runs_that_are_cancelled_and_retried_while_they_advance_repeat_no_success(cluster):
    step = JOB | {"tags": ["steered"]}
    steps = [step | {"name": f"s{n}", "after": [f"s{p}" for p in range(max(0, n - 2), n // 2 * 2)]} for n in range(6)]
    cluster.api.post("workflows/", {"name": "steered", "steps": steps})

    def steer(lane):
        headers = {"Idempotency-Key": f"steered-{lane // 2}"}  # two callers for each run
        path = f"runs/{cluster.api.http.post('workflows/steered/runs/', headers=headers).json()['id']}/"
        for verb in ("cancel", "retry") * 4:
            assert cluster.api.http.post(f"{path}{verb}/").status_code in (200, 409)
            cluster.api.get(path)
        return path

    paths = set(in_parallel(6, steer))
    assert len(paths) == 3
    for path in paths:
        until(lambda path=path: cluster.api.get(path)["state"] == "succeeded", path, 90)
    succeeded = Counter((job["run"], job["name"]) for job in cluster.api.all("jobs/?tag=steered&state=succeeded"))
    assert list(succeeded.values()) == [1] * 18
