"""What `mulligan celery` does about its flags, its broker, outages and deployments."""

import json
import os
import signal
import subprocess
import uuid

import pytest
from celery import chord

from tests.support.celery_project import Shop
from tests.support.cluster import Cluster
from tests.support.waiting import freeze, is_alive, until


@pytest.fixture(scope="module")
def own_cluster(seed):
    with Cluster(seed) as made:
        yield made


@pytest.fixture
def new_shop(own_cluster, celery_broker, request):
    def make(broker=celery_broker, **settings):
        settings |= {"task_default_queue": f"q{uuid.uuid4().hex[:8]}"}
        made = Shop(own_cluster, broker, **settings).__enter__()
        request.addfinalizer(made.__exit__)
        made.queue = settings["task_default_queue"]
        return made

    with own_cluster.watched():
        yield make


def in_broker(shop):
    with shop.app.connection_for_read() as connection:
        return shop.app.amqp.queues[shop.queue](connection.default_channel).queue_declare().message_count


def runs(shop, result):
    return shop.story(result).count("run")


def test_past_the_visibility_timeout_a_countdown_and_a_long_task_each_run_once(new_shop):
    shop = new_shop(broker_transport_options={"visibility_timeout": 2, "unacked_restore_interval": 1})
    shop.start_worker("w", "-c", 2)
    later, long = shop.send("add", 1, 1, countdown=10), shop.send("sleep", 10)
    assert (later.get(60), long.get(60)) == (2, None)
    assert [(runs(shop, result), len(shop.jobs(result))) for result in (later, long)] == [(1, 1)] * 2
    assert (in_broker(shop), shop.redis.client.hlen("unacked")) == (0, 0)


def test_a_task_whose_worker_is_killed_runs_again_and_its_chord_completes(new_shop, own_cluster, tmp_path):
    (shop := new_shop()).start_worker("w", "-c", 2)
    header = [shop.signature("wait", str(tmp_path / "go"), 5), shop.signature("add", 1, 1)]
    result = chord(header, shop.signature("total"), app=shop.app).apply_async()
    slow, quick = result.parent.results
    [[_, _, pid]], _ = until(lambda: shop.notes(slow.id), "a run"), shop.await_settled(quick)
    own_cluster.kill("w")
    shop.start_worker("w")
    (tmp_path / "go").touch()
    assert (result.get(60), is_alive(pid)) == (7, False)
    assert (shop.await_settled(slow).outcomes, "on_failure" in shop.story(slow)) == (["lost", "succeeded"], False)


def test_while_the_scheduler_is_away_messages_stay_in_the_broker(new_shop, own_cluster):
    (shop := new_shop()).start_worker("w")
    shop.send("add", 0, 0).get(30)
    own_cluster.shut_down("scheduler")
    try:
        results = [shop.send("add", number, 0) for number in range(20)]
        seen = []
        until(lambda: seen.append(in_broker(shop)) or seen[-40:] == [20] * 40, "the messages to be left alone")
    finally:
        own_cluster.start_scheduler()
    assert [result.get(60) for result in results] == list(range(20))
    assert {len(shop.jobs(result)) for result in results} == {1}


def test_a_full_queue_leaves_the_rest_in_the_broker_and_holds_up_no_other(new_shop, own_cluster):
    shop = new_shop()
    own_cluster.api.post("queues/", {"name": shop.queue, "max_pending": 3, "state": "paused"})
    results = [shop.send("add", number, 0) for number in range(10)]
    shop.start_worker("w", "-Q", f"{shop.queue},{shop.queue}-free")
    assert shop.send("add", 1, 1, queue=f"{shop.queue}-free").get(30) == 2
    shop.job(results[2])
    assert ([len(shop.jobs(result)) for result in results], in_broker(shop)) == ([1] * 3 + [0] * 7, 7)
    own_cluster.api.patch(f"queues/{shop.queue}/", {"state": "open"})
    assert [result.get(60) for result in results] == list(range(10))


def test_killing_intake_in_a_flood_loses_and_doubles_nothing(new_shop, own_cluster):
    shop = new_shop(task_ignore_result=True)
    taken = f"jobs_taskmessage JOIN jobs_job ON id = job_id WHERE queue = '{shop.queue}'"
    count = f"SELECT count(*), count(DISTINCT celery_id) FROM {taken}"
    with shop.app.producer_or_acquire() as producer:
        for number in range(2500):
            shop.app.send_task("shop.echo", [number], producer=producer, countdown=3600, ignore_result=True)
    shop.start_worker("w")
    until(lambda: in_broker(shop) < 2500, "intake to begin")
    os.kill(shop.intake_pid("w"), signal.SIGKILL)
    until(lambda: own_cluster.query(count)[0][1] == 2500 and not shop.redis.client.hlen("unacked"), "all jobs", 90)
    assert own_cluster.query(count) == [(2500, 2500)]


def test_on_mulligan_s_own_redis_a_message_that_comes_twice_is_one_job_and_junk_is_a_failed_one(new_shop, own_cluster):
    shop, redis = new_shop(own_cluster.redis.url.replace("unix://", "redis+socket://")), own_cluster.redis.client
    result = shop.send("add", 1, 2)
    raw = redis.lindex(shop.queue, 0)
    shop.start_worker("w")
    shop.await_settled(result)
    odd = json.loads(raw)
    odd["properties"] |= {"delivery_info": [1], "priority": 10**30}
    redis.lpush(shop.queue, raw, b"\xff not a message", json.dumps(odd))
    failed = f"jobs/?queue={shop.queue}&state=failed"
    junk, _ = until(lambda: len(found := own_cluster.api.all(failed)) == 2 and found, "two failed jobs")
    assert (result.get(30), len(shop.jobs(result)), "not a Celery task" in junk["reason"]["message"]) == (3, 1, True)
    shop.send("add", 1, 2, task_id=result.id)
    until(lambda: runs(shop, result) == 2, "a deliberate second run")


def test_an_unknown_task_waits_until_sighup_brings_it_and_broken_code_changes_nothing(new_shop, own_cluster, tmp_path):
    shop, module = new_shop(), tmp_path / "extra.py"
    module.touch()
    shop.start_worker("w", "-I", "extra", env={"PYTHONPATH": str(tmp_path)})
    result = shop.app.send_task("extra.new")
    assert "extra.new" in shop.job(result).wait_for_reason("no_matching_worker")
    module.write_text("raise RuntimeError('half deployed')")
    own_cluster.processes["w"].send_signal(signal.SIGHUP)
    until(lambda: "the old stays in use" in own_cluster.output_of("w"), "the refusal")
    assert shop.send("add", 1, 1).get(30) == 2
    module.write_text("from shop import app\n@app.task\ndef new(): return 'deployed'")
    own_cluster.processes["w"].send_signal(signal.SIGHUP)
    assert (result.get(60), shop.send("add", 2, 2).get(60)) == ("deployed", 4)


def test_two_brokers_with_the_same_tasks_and_queue_keep_apart(new_shop, own_cluster):
    one, other = new_shop(None), new_shop(None)
    one.start_worker("one", "-Q", "shared"), other.start_worker("other", "-Q", "shared")
    results = [(shop, shop.send("describe", queue="shared")) for shop in (one, other) * 4]
    assert [result.get(30)["hostname"] for _, result in results] == ["celery@one", "celery@other"] * 4


def test_sigterm_stops_intake_and_lets_a_running_task_finish(new_shop, own_cluster, tmp_path):
    (shop := new_shop()).start_worker("w", "--max-tasks-per-child=1")
    result = shop.send("wait", str(tmp_path / "go"), "done")
    until(lambda: runs(shop, result), "a run")
    own_cluster.processes["w"].terminate()
    until(lambda: not is_alive(shop.intake_pid("w")), "intake to end")
    shop.send("add", 1, 1)
    (tmp_path / "go").touch()
    assert (own_cluster.processes["w"].wait(60), result.get(30), in_broker(shop)) == (0, "done", 1)


def test_flags_and_settings_carry_over_or_are_named_once(new_shop, own_cluster):
    shop = new_shop(task_acks_late=True, worker_concurrency=5, worker_prefetch_multiplier=1)
    shop.start_worker("flags", "worker", "-Ofair", "-E", "--max-tasks-per-child", 1, "--time-limit=0.5")
    assert own_cluster.api.get("workers/flags/")["slots"] == 5
    said = own_cluster.output_of("flags")
    assert [said.count(name) for name in ("-O has", "acks_late has", "prefetch multiplier has", "Task events")] == [
        1
    ] * 4
    results = [shop.send("add", 1, 1), shop.send("add", 1, 1), shop.send("sleep", 600)]
    assert "its time_limit" in shop.await_settled(results[2]).read()["reason"]["message"]
    assert len({shop.notes(result.id)[0][2] for result in results}) == 3


@pytest.mark.parametrize(
    ("flags", "settings", "said"),
    [
        (["-P", "gevent"], {}, "--pool: This cannot be honoured"),
        (["--detach"], {}, "--detach: This cannot be honoured"),
        (["--no-such-flag"], {}, "--no-such-flag"),
        (["-A", "nowhere"], {}, "nowhere"),
        ([], {"imports": ["missing_module"]}, "missing_module"),
        (["--python", "/no/python"], {}, "There is no program /no/python"),
    ],
)
def test_what_cannot_be_honoured_or_imported_is_refused_with_the_cause(own_cluster, flags, settings, said):
    env = {"SHOP_BROKER": "memory://", "SHOP_BACKEND": "cache+memory://", "SHOP_SETTINGS": json.dumps(settings)}
    command = Shop(own_cluster).command(*flags)
    done = subprocess.run(command, env=own_cluster.worker_env | env, capture_output=True, text=True, timeout=60)
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr


def test_an_embedded_beat_sends_its_tasks(new_shop, tmp_path):
    entry = {"task": "shop.add", "args": [1, 2], "schedule": 0.2, "options": {"task_id": "by-beat"}}
    shop = new_shop(beat_schedule={"often": entry})
    shop.start_worker("w", "-B", "-s", tmp_path / "schedule")
    assert shop.app.AsyncResult("by-beat").get(30) == 3


@pytest.mark.skipif("CELERY_PYTHON" in os.environ, reason="that interpreter has no Django")
def test_a_settlement_does_not_inherit_a_broken_database_connection(new_shop):
    (shop := new_shop()).start_worker("w", env={"DJANGO_SETTINGS_MODULE": "django_settings"})
    for _ in range(2):
        result = shop.signature("echo").apply_async(expires=-1, link_error=shop.signature("lose_the_database"))
        shop.await_settled(result)
        assert "queried" in shop.story(result)


def test_a_frozen_worker_that_wakes_drops_the_settlements_that_it_had_not_begun(seed, celery_broker, tmp_path):
    queue = f"q{uuid.uuid4().hex[:8]}"
    with Cluster(seed, "4s") as cluster, Shop(cluster, celery_broker, task_default_queue=queue) as shop:
        shop.start_worker("frozen")
        errback, frozen = shop.signature("slow_errback", str(tmp_path / "go")), cluster.processes["frozen"]
        results = [shop.signature("echo").apply_async(expires=-1, link_error=errback) for _ in range(5)]
        until(lambda: sum("slow errback" in shop.story(each) for each in results) == 4, "every thread to be busy", 60)
        [waiting] = [each for each in results if "slow errback" not in shop.story(each)]
        freeze(frozen.pid)
        (tmp_path / "go").touch()
        shop.start_worker("other")
        shop.await_settled(waiting)
        frozen.send_signal(signal.SIGCONT), frozen.terminate()  # a drain waits for the settlements in hand
        assert (frozen.wait(60), shop.story(waiting).count("slow errback")) == (0, 1)


def test_the_solo_pool_s_process_is_prepared_once(new_shop):
    (shop := new_shop()).start_worker("w", "-P", "solo")
    assert shop.send("describe").get(30)["prepared"] == ["worker_init", "worker_process_init"]
