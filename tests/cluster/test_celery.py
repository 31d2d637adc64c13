"""An unchanged Celery app under `mulligan celery`: running tasks, canvas, retries, endings and control."""

import json
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from celery import chord
from celery.exceptions import ChordError, TaskRevokedError, TimeLimitExceeded, WorkerLostError

from tests.support.celery_project import Shop
from tests.support.cluster import mulligan
from tests.support.waiting import is_alive, until

FAILED_ONCE = ["errback", "on_failure", "task_failure", "after_return"]


@pytest.fixture(scope="module")
def standing_shop(standing_cluster, celery_broker):
    with Shop(
        standing_cluster, celery_broker, accept_content=["json", "pickle"], result_accept_content=["json"]
    ) as made:
        made.start_worker(
            "shop", "-Q", "celery,other", "-c", 3, "-linfo", env={"FLAVOUR": "mint", "MULLIGAN_TOKEN": "t"}
        )
        yield made


@pytest.fixture
def shop(standing_shop, cluster):
    return standing_shop


@pytest.fixture
def set_policy(cluster):
    scopes = {}

    def set_it(scope, values):
        scopes[scope] = [*scopes.get(scope, ()), *values]
        cluster.api.patch(f"policies/{scope}/", {"values": values})

    yield set_it
    for scope, keys in scopes.items():
        cluster.api.patch(f"policies/{scope}/", {"unset": keys})


def test_a_task_becomes_a_job_of_its_own_app_with_its_log_and_result(shop):
    result = shop.send("add", 2, 3)
    assert result.get(30) == 5
    job = shop.await_settled(result)
    assert [job.read()[field] for field in ("app", "queue", "state", "result")] == [
        "shop.add",
        "celery",
        "succeeded",
        5,
    ]
    assert (job.wait_for_output("adding"), shop.story(result)) == ("adding 2 and 3\n", ["run", "after_return"])
    output = shop.cluster.api.get(f"attempts/{job.attempts[0]['id']}/output/")
    assert (output["ordered"], [part["line"] for part in output["parts"] if "adding" in part["text"]]) == (True, [1])


def test_a_task_sees_its_request_the_worker_s_signals_and_its_environment_less_credentials(shop):
    seen = (result := shop.send("describe", headers={"tenant": "ada"}, queue="other")).get(30)
    assert seen["index"] in range(3)
    assert seen["argv"][:4] == ["celery", "-A", "shop", "worker"]
    assert (seen["id"], seen["hostname"], seen["headers"]["tenant"]) == (result.id, "celery@shop", "ada")
    assert (seen["delivery_info"]["routing_key"], seen["prepared"]) == ("other", ["worker_init", "worker_process_init"])
    assert [seen["env"].get(name) for name in ("FLAVOUR", "MULLIGAN_TOKEN", "MULLIGAN_REDIS_URL")] == [
        "mint",
        None,
        None,
    ]


@pytest.mark.parametrize("options", [{"serializer": "pickle"}, {"compression": "zlib"}])
def test_serializers_and_compression_work(shop, options):
    assert shop.send("echo", "é" * 100_000, **options).get(30) == "é" * 100_000


def test_a_message_of_protocol_1_runs(shop):
    body = {"task": "shop.add", "id": (task_id := str(uuid.uuid4())), "args": [1, 2], "kwargs": {}}
    with shop.app.producer_or_acquire() as producer:
        producer.publish(body, exchange="", routing_key="celery", serializer="json")
    assert shop.app.AsyncResult(task_id).get(30) == 3


def test_chains_chords_and_replace_work(shop):
    add = shop.signature
    flow = add("add", 1, 1) | chord([add("add", 1), add("add", 2)], add("total")) | add("replace")
    assert flow.apply_async().get(60) == 2 * sum(range(7))


@pytest.mark.parametrize("retries", [0, 1])
def test_a_chord_completes_although_its_last_part_dies_before_publishing_the_body(shop, set_policy, tmp_path, retries):
    name = "crash_before_the_chord_body"
    set_policy(f"app:shop.{name}", {"retry.local": retries, "backoff.base": 0})
    member = shop.signature(name, str(tmp_path / "marker"))
    result = chord([member], shop.signature("total"), app=shop.app).apply_async()
    assert result.get(20) == 7


def test_a_task_can_be_submitted_over_rest(shop, cluster):
    assert cluster.post({"app": "shop.add", "params": {"args": [1], "kwargs": {"b": 2}}}).wait()["result"] == 3


def test_a_submitted_task_s_retries_are_counted_and_get_their_new_arguments(shop, cluster):
    twice, for_ever = (cluster.post({"app": "shop.retry", "params": {"args": [times]}}) for times in (2, 99))
    assert (twice.wait()["result"], for_ever.wait()["state"], len(for_ever.attempts)) == ([0, 1], "failed", 4)


def test_retry_makes_the_next_attempt_of_the_same_job_with_its_new_arguments_and_queue(shop):
    result = shop.send("retry", 2, kwargs={"queue": "other"})
    assert result.get(30) == [0, 1]
    job = shop.await_settled(result)
    assert [(a["outcome"], a["queue"]) for a in job.attempts] == [
        ("exception", "celery"),
        ("exception", "other"),
        ("succeeded", "other"),
    ]
    assert (len(shop.jobs(result)), job.attempts[0]["exception"]["class"]) == (1, "ConnectionError")
    assert shop.story(result) == ["run", "on_retry"] * 2 + ["run", "after_return"]


def test_a_retry_follows_a_new_routing_key(shop):
    result = shop.send("retry", 1, queue="other", kwargs={"routing_key": "celery"})
    assert [attempt["queue"] for attempt in shop.await_settled(result).attempts] == ["other", "celery"]


def test_a_retry_s_own_expiry_replaces_that_of_its_message(shop, cluster):
    with pytest.raises(TaskRevokedError, match="expired"):
        shop.send("retry", 1, 600, kwargs={"expires": 0.2}).get(30)
    jobs = [shop.job(shop.send("retry", 1, 600, kwargs=own, expires=300)) for own in ({}, {"expires": None})]
    for job, count in zip(jobs, (1, 0), strict=True):
        job.wait("backoff")
        assert cluster.query(f"SELECT COUNT(expires_at) FROM jobs_taskmessage WHERE job_id = {job.id}") == [(count,)]
        cluster.api.post(f"{job.path}cancel/")


def test_a_task_that_goes_on_after_retry_gets_a_second_run_as_it_does_today(shop):
    result = shop.send("go_on_after_retry")
    until(lambda: [note[1] for note in shop.notes(result.id) if note[0] == "run"] == [0, 1], "two runs")


@pytest.mark.parametrize(
    ("name", "policy", "runs"), [("fail", {}, 1), ("autoretry", {}, 3), ("fail", {"retry.local": 2}, 3)]
)
def test_a_failure_is_seen_once_and_only_when_it_is_final(shop, set_policy, name, policy, runs):
    set_policy(f"app:shop.{name}", policy | {"backoff.base": 0})
    result = shop.send(name)
    assert result.get(30, propagate=False).args == ("no tea", 3)
    assert len(shop.await_settled(result).attempts) == runs
    assert shop.story(result) == ["run", "on_retry"] * (runs - 1) + ["run", *FAILED_ONCE]
    assert 'raise OutOfStock("no tea", 3)' in result.traceback


def test_a_policy_edit_that_ends_a_waiting_retry_raises_its_exception(shop, set_policy):
    result = shop.send("retry", 1, 600)
    shop.job(result).wait("backoff")
    assert result.state == "RETRY"
    set_policy("app:shop.retry", {"retry.rules": [{"exceptions": ["ConnectionError"], "action": "fail"}]})
    with pytest.raises(ConnectionError, match="down"):
        result.get(30)
    shop.await_settled(result)
    assert (shop.story(result), "Traceback" in result.traceback) == (["run", "on_retry", *FAILED_ONCE], True)


def test_a_rule_that_makes_a_failure_a_success_lets_the_chain_go_on(shop, set_policy):
    set_policy("app:shop.fail", {"retry.rules": [{"action": "succeed"}]})
    result = (shop.signature("fail") | shop.signature("echo")).apply_async()
    assert (result.get(30), "on_failure" in shop.story(result.parent)) == (None, False)


@pytest.mark.parametrize(
    ("name", "arguments", "options", "error"),
    [
        ("crash", [], {}, WorkerLostError),
        ("leave", [], {}, WorkerLostError),
        ("sleep", [600], {"time_limit": 0.3}, TimeLimitExceeded),
    ],
)
def test_an_end_that_no_process_witnessed_reaches_the_backend_the_errback_and_a_chord(
    shop, name, arguments, options, error
):
    result = shop.send(name, *arguments, **options)
    with pytest.raises(error):
        result.get(30)
    shop.await_settled(result)
    assert shop.story(result) == ["run", *FAILED_ONCE]
    header = [shop.signature(name, *arguments).set(**options), shop.signature("add", 1, 1)]
    with pytest.raises((ChordError, error)):
        chord(header, shop.signature("total"), app=shop.app).apply_async().get(30)


def test_a_soft_time_limit_is_raised_inside_the_task(shop):
    assert shop.send("tidy_up_in_time").get(30) == "tidied"


def test_ignore_leaves_the_backend_alone_and_reject_fails(shop):
    ignored, rejected = shop.send("refuse", "ignore"), shop.send("refuse", "reject")
    assert [shop.await_settled(result).read()["state"] for result in (ignored, rejected)] == ["succeeded", "failed"]
    assert (ignored.state, rejected.state) == ("PENDING", "FAILURE")


def test_a_retry_by_hand_runs_the_rest_of_its_chain(shop, cluster, tmp_path):
    result = (shop.signature("fail", unless=str(tmp_path / "mended")) | shop.signature("add", 1)).apply_async()
    job = shop.await_settled(result.parent)
    (tmp_path / "mended").touch()
    cluster.api.post(f"{job.path}retry/")
    until(lambda: shop.app.AsyncResult(result.id).result == 2, "the second step")


def test_a_cancel_and_an_expiry_reach_the_backend(shop, cluster):
    cancelled, expired = shop.send("add", 1, 1, countdown=600), shop.send("add", 1, 1, countdown=600, expires=0.5)
    waits = datetime.fromisoformat(shop.job(cancelled).read()["not_before"]) - datetime.now(UTC)
    assert timedelta(seconds=500) < waits <= timedelta(seconds=600)
    cluster.api.post(f"{shop.job(cancelled).path}cancel/")
    for result in (cancelled, expired):
        with pytest.raises(TaskRevokedError):
            result.get(30)
        shop.await_settled(result)
        assert (result.state, shop.story(result)) == ("REVOKED", ["errback", "on_failure", "task_revoked"])


def test_revoke_spares_a_running_task_unless_it_says_terminate(shop, tmp_path):
    spared, killed = shop.send("wait", str(tmp_path / "go"), 7), shop.send("sleep", 600)
    waiting, unsent = shop.send("add", 1, 1, countdown=600), shop.app.AsyncResult(str(uuid.uuid4()))
    [[_, _, pid]], _ = until(lambda: shop.notes(killed.id), "a run"), until(lambda: shop.notes(spared.id), "a run")
    spared.revoke(), waiting.revoke(), unsent.revoke(), killed.revoke(terminate=True)
    for result in (waiting, unsent, killed):
        with pytest.raises(TaskRevokedError):
            result.get(30)
    (tmp_path / "go").touch()
    shop.await_settled(shop.send("add", 1, 1, task_id=unsent.id)), shop.await_settled(killed)
    assert (spared.get(30), is_alive(pid)) == (7, False)
    assert (shop.story(unsent), shop.story(killed)) == (["task_revoked"], ["run", "task_revoked"])


def test_inspect_answers_for_the_worker_and_its_running_tasks(shop, tmp_path):
    result, inspect = shop.send("wait", str(tmp_path / "go")), shop.app.control.inspect(timeout=30, limit=1)
    [[_, _, pid]] = until(lambda: shop.notes(result.id), "a run")
    assert inspect.ping() == {"celery@shop": {"ok": "pong"}}
    assert "shop.add" in inspect.registered()["celery@shop"]
    [active] = inspect.active()["celery@shop"]
    assert (active["id"], active["args"], active["worker_pid"]) == (result.id, [str(tmp_path / "go")], pid)
    assert {queue["name"] for queue in inspect.active_queues()["celery@shop"]} == {"celery", "other"}
    (tmp_path / "go").touch()
    [answer] = shop.app.control.rate_limit("shop.add", "1/m", reply=True, timeout=30, limit=1)
    assert "rate_limit" in answer["celery@shop"]["error"]


@pytest.mark.parametrize(
    ("body", "options", "said"),
    [
        (b"{", {}, "DecodeError"),
        (b"[[], {}, {}]", {"content_type": "application/x-yaml"}, "accept_content"),
        (b"[[], {}, {}]", {"headers": {"eta": "soon"}}, "is not a time"),
    ],
)
def test_a_message_that_cannot_be_read_is_a_failed_job_that_says_why(shop, body, options, said):
    result = shop.app.AsyncResult(str(uuid.uuid4()))
    headers = {"task": "shop.echo", "id": result.id} | options.get("headers", {})
    with shop.app.producer_or_acquire() as producer:
        how = {"content_type": "application/json", "content_encoding": "utf-8"} | options | {"headers": headers}
        producer.publish(body, exchange="", routing_key="celery", **how)
    job = shop.await_settled(result).read()
    assert (job["state"], result.state, said in json.dumps(job["reason"])) == ("failed", "FAILURE", True)


def test_the_terminal_finds_a_job_by_its_celery_id_and_shows_the_call(shop, cluster):
    job = shop.await_settled(result := shop.send("add", 6, kwargs={"b": 1}))
    [_, row] = mulligan(cluster.env, "jobs", "--celery-id", result.id).stdout.splitlines()
    assert row.split()[:3] == [str(job.id), "shop.add(6,", "b=1)"]
    assert f"Call       shop.add(6, b=1)\nCelery id  {result.id}\n" in mulligan(cluster.env, "show", job.id).stdout
