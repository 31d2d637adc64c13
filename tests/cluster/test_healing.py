from tests.support.cluster import gate
from tests.support.waiting import until


def test_a_bad_worker_is_kept_from_the_app_and_returns_by_itself_once_mended(cluster, tmp_path):
    cluster.api.post("queues/", {"name": "default.healing"})
    cluster.api.patch(
        "policies/queue:default.healing/", {"values": {"quarantine.enabled": True, "quarantine.cooldown": "1h"}}
    )
    cluster.api.post("apps/", cluster.app | {"name": "healing", "queue": "default.healing"})
    script = f'[ "$MULLIGAN_WORKER" != c ] || [ -e "{tmp_path}/mended" ] && sleep 0.1'
    job = cluster.submit(script, app="healing", array={"size": 80}, policy={"retry.reput": 2, "backoff.base": 0})
    job.wait("succeeded")
    first_success = min(attempt["ended_at"] for attempt in job.attempts if attempt["outcome"] == "succeeded")
    assert sum(attempt["worker"] == "c" and attempt["assigned_at"] > first_success for attempt in job.attempts) <= 30
    assert cluster.api.get("workers/c/")["quarantined_apps"] == ["healing"]

    (tmp_path / "mended").touch()
    cluster.api.patch("policies/queue:default.healing/", {"values": {"quarantine.cooldown": "1ms"}})
    until(lambda: not cluster.api.get("workers/c/")["quarantined_apps"])
    job = cluster.submit(script, app="healing", array={"size": 6})
    job.wait("succeeded")
    assert ("c" in job.workers, cluster.api.get("workers/c/")["quarantines"]) == (True, [])


def test_a_worker_that_fails_at_once_fails_few_jobs_while_the_others_are_busy(cluster, tmp_path):
    cluster.api.post("queues/", {"name": "default.eaten"})
    cluster.api.patch("policies/queue:default.eaten/", {"values": {"quarantine.enabled": True}})
    cluster.api.post("apps/", cluster.app | {"name": "eaten", "queue": "default.eaten"})
    script = f'[ "$MULLIGAN_WORKER" != c ] || exit 127; {gate(tmp_path / "go")}'
    jobs = cluster.submit_many(60, script, app="eaten")
    until(lambda: "eaten" in cluster.api.get("workers/c/")["quarantined_apps"], "the quarantine")
    (tmp_path / "go").touch()
    assert [job.wait()["state"] for job in jobs].count("failed") <= 8
    cluster.api.post("workers/c/unquarantine/")


def test_behind_a_breaker_jobs_outlast_an_outage_that_would_use_up_their_retries(cluster, tmp_path):
    cluster.api.post("queues/", {"name": "default.guarded"})
    values = {
        "breaker.enabled": True,
        "breaker.min_attempts": 4,
        "breaker.cooldown": "100ms",
        "quarantine.enabled": True,
    }
    cluster.api.patch("policies/queue:default.guarded/", {"values": values})
    job = cluster.submit(
        f'[ -e "{tmp_path}/up" ]',
        queue="default.guarded",
        array={"size": 20},
        policy={"retry.local": 3, "backoff.base": 0.05},
    )
    until(lambda: sum(attempt["is_probe"] for attempt in job.attempts) >= 5, "five probes")
    (tmp_path / "up").touch()
    job.wait("succeeded")
    assert not any("script" in worker["quarantined_apps"] for worker in cluster.api.all("workers/"))
