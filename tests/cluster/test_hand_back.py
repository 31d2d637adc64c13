"""`mulligan celery hand-back`, with a stock `celery worker` that then runs the tasks."""

import time
from datetime import datetime

import pytest
from celery.exceptions import TaskRevokedError

from tests.support.celery_project import SHOP, Shop
from tests.support.cluster import mulligan
from tests.support.waiting import until

pytestmark = pytest.mark.slow
ODD = "odd queue!"


def hand_back(shop, *flags, **env):
    arguments = ["celery", "hand-back", "-A", "shop", "--python", shop.python, "--workdir", SHOP, *flags]
    done = mulligan(shop.cluster.env | shop.env | env, *arguments)
    return done.returncode, done.stdout + done.stderr


def test_waiting_jobs_go_back_to_celery_s_own_worker(cluster, celery_broker):
    with Shop(cluster, celery_broker) as shop:
        shop.start_worker("leaving", "-Q", f"back,{ODD}", "-c", 2)
        retrying = shop.send("retry", 1, kwargs={"countdown": 600}, queue="back")
        shop.job(retrying).wait("backoff")
        cluster.api.patch("queues/back/", {"state": "paused"})
        chain = (shop.signature("add", 1, 2).set(queue="back") | shop.signature("add", 4).set(queue=ODD)).delay()
        later, cancelled = (shop.send("add", 1, 1, countdown=600, queue=ODD) for _ in "12")
        due_at = time.time() + 600
        shop.app.conf.task_protocol = 1
        del shop.app.amqp
        old = shop.send("add", 2, 2, countdown=600, queue="back")
        jobs = [shop.job(result) for result in (retrying, chain.parent, later, old, cancelled)]
        status, said = hand_back(shop)
        assert (status, "online (leaving)" in said) == (2, True)

        cluster.shut_down("leaving")
        until(lambda: cluster.api.get("workers/leaving/")["state"] == "offline")
        cluster.api.post(f"{jobs.pop().path}cancel/")
        for result in (retrying, old):
            cluster.api.post(f"{shop.job(result).path}run-now/")
        cluster.api.patch(shop.job(later).path, {"priority": 1 if celery_broker else -9})
        status, said = hand_back(shop, "--dry-run")
        assert (status, "Would hand 4 waiting jobs" in said, "how 1 job ended" in said) == (0, True, True)
        status, said = hand_back(shop, "-Q", "back")
        assert (status, "3 waiting jobs (3 in back)" in said, "Left 1 job in other queues" in said) == (0, True, True)
        status, said = hand_back(shop)
        assert (status, f"(1 in {ODD})" in said, "Told Celery how 1 job ended" in said) == (0, True, True)
        assert {job.read()["reason"]["code"] for job in jobs} == {"handed_back"}
        with pytest.raises(TaskRevokedError):
            cancelled.get(30)

        with shop.app.connection_for_read() as connection:
            message = shop.app.amqp.queues[ODD](connection.default_channel).get(no_ack=True)
        assert (message.headers["id"], message.properties["priority"]) == (later.id, 1 if celery_broker else 9)
        assert abs(datetime.fromisoformat(message.headers["eta"]).timestamp() - due_at) < 30

        stock = [shop.python, "-m", "celery", "--workdir", str(SHOP), "-A", "shop", "worker"]
        cluster.spawn(
            "stock", [*stock, "-Q", f"back,{ODD}", "-c", "1", "--without-mingle"], cluster.worker_env | shop.env
        )
        shop.workers.append("stock")
        assert [result.get(60) for result in (retrying, chain, old)] == [[0], 7, 4]
        assert [note[1] for note in shop.notes(retrying.id) if note[0] == "run"] == [0, 1]
        assert "task_revoked" not in shop.story(retrying) + shop.story(later)
