from datetime import timedelta
from importlib import import_module

import pytest
from django.apps import apps
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.history.models import Activity
from apps.jobs.models import JobCount
from apps.jobs.queries.demand import waiting_tasks
from apps.trends.models import Timing
from controlplane.core.outcomes import Outcome
from tests.support.client import Api
from tests.support.teams import browser_of, member

DAY = 86400
COUNTS = ("succeeded", "retried", "failed")


def about(seconds):
    return pytest.approx(seconds, rel=0.02, abs=0.001)


def total(api, path, query="window=1h"):
    return api.get(f"{path}/stats/?{query}")["total"]


def counts(figures):
    return tuple(figures[name] for name in COUNTS)


def run_for(rig, worker, seconds, **fields):
    rig.submit(**fields), rig.jump(seconds), worker.finish(duration=seconds)


def test_waits_and_run_times_are_those_that_passed_and_include_the_queues_below(rig, api):
    api.queue("etl.a"), api.queue("etl.b"), api.queue("etlx")
    worker = rig.join("w")
    rig.submit(queue="etl.a"), rig.submit(queue="etl.b")
    rig.jump(8), worker.finish(duration=8)
    rig.jump(3), worker.finish(duration=3)
    run_for(rig, worker, 9, queue="etlx"), rig.jump(5)
    found = {name: total(api, f"queues/{name}") for name in ("etl", "etl.a", "etl.b")}
    assert {name: (each["wait"]["p99"], each["run_time"]["p50"]) for name, each in found.items()} == {
        "etl": (about(8), about(3)),
        "etl.a": (0, about(8)),
        "etl.b": (about(8), about(3)),
    }
    assert (found["etl"]["run_time"]["p99"], total(api, "apps/hello")["run_time"]["p99"]) == (about(8), about(9))


def test_a_backoff_is_no_wait_but_the_time_behind_other_tasks_of_an_array_is(rig, api):
    worker = rig.join("w")
    rig.submit({"retry.local": 1, "backoff.curve": "fixed", "backoff.base": 7, "backoff.jitter": "none"}), worker.fail()
    rig.jump(7), worker.finish(), rig.jump(5)
    assert total(api, "apps/hello")["wait"]["p99"] == 0
    rig.submit(array={"size": 3})
    for _ in range(3):
        rig.jump(5), worker.finish()
    rig.jump(5)
    assert total(api, "apps/hello")["wait"]["p99"] == about(10)


def test_a_task_that_was_sent_ahead_waits_once_and_until_it_starts_even_if_it_comes_back(rig, api):
    worker = rig.join("w", takes_ahead=True)
    for _ in range(8):
        rig.submit(), worker.finish()
    first, returned, ahead = api.submit_many(3)
    rig.run(), rig.jump(0.5)
    assert [assignment.is_ahead for assignment in worker.holds.values()] == [False, True, True]
    worker.finish(returned, Outcome.STOPPED, duration=None)
    worker.finish(first), worker.finish(ahead), rig.jump(0.25), worker.finish(returned), rig.jump(5)
    [waits] = Timing.objects.filter(of="queue", span=3600).values_list("waits", flat=True)
    assert (sum(waits[1::2]), waits[:2]) == (11, [0, 9])
    assert total(api, "queues/default")["wait"]["p99"] >= 0.49


def test_depth_is_an_average_of_tasks_by_app_and_is_unknown_while_no_scheduler_runs(rig, api):
    api.post("apps/", {"name": "other", "command": ["true"]})
    worker = rig.join("w")
    rig.submit(array={"size": 1000}), rig.submit(app="other"), rig.jump(5)
    api.post("jobs/actions/", {"action": "cancel", "filter": {"app": "other"}})
    rig.jump(5)
    rig.clock.shift(timedelta(minutes=2))
    depths = {
        path: [
            (step["tasks_waiting"], step["tasks_running"]) for step in api.get(f"{path}/stats/?window=2m")["results"]
        ]
        for path in ("queues/default", "apps/hello", "apps/other")
    }
    assert len(worker.jobs) == 1
    assert depths == {
        "queues/default": [(999.5, 1), (None, None), (None, None)],
        "apps/hello": [(999, 1), (None, None), (None, None)],
        "apps/other": [(0.5, 0), (None, None), (None, None)],
    }


@pytest.fixture
def eventful(rig, api):
    """A success and a failure two hours ago, then a re-put, and a retry that an edit turns into a failure."""
    api.queue("etl.daily"), api.queue("big")
    worker = rig.join("w")
    rig.submit(queue="etl"), worker.finish(), rig.submit(queue="etl"), worker.fail()
    rig.jump(7200)
    reput = {"retry.reput": 1, "retry.reput_queues": ["big"], "retry.reput_patience": 0, "backoff.base": 0}
    rig.submit(reput, queue="etl.daily"), worker.fail(), rig.jump(4), worker.finish(duration=4)
    api.set_policy("queue:etl", {"retry.local": 1, "backoff.base": "1h", "backoff.jitter": "none"})
    rig.run(), rig.submit(queue="etl"), worker.fail(), rig.jump(1)
    api.set_policy("queue:etl", {"retry.local": 0})
    rig.jump(5), rig.jump(5)


@pytest.mark.parametrize(("window", "expected"), [("1h", (1, 1, 1)), ("24h", (2, 1, 2)), ("7d", (2, 1, 2))])
def test_the_counts_agree_with_the_other_pages(eventful, api, sign_in, window, expected):
    browser = sign_in("viewer")
    for path, selection in (("queues/etl", "queue=etl"), ("apps/hello", "app=hello")):
        stats, page = api.get(f"{path}/stats/?window={window}"), browser.get(f"/{path}/?window={window}").context
        by_step = tuple(map(sum, zip(*map(counts, stats["results"]), strict=True)))
        assert counts(stats["total"]) == by_step == tuple(page["total"].ended) == expected
        assert sum(cause["count"] for cause in api.all(f"failures/?{selection}&window={window}")) == sum(expected[1:])
        assert page["charts"][0].legend == browser.get(f"/?window={window}").context["chart"].legend
    listed = {row["queue"].name: row["ended"] for row in browser.get("/queues/").context["rows"]}
    assert tuple(listed["big"]) == counts(in_big := total(api, "queues/big")) == (1, 0, 0)
    assert in_big["run_time"]["p50"] == total(api, "queues/etl.daily")["run_time"]["p99"] == about(4)


def test_a_range_may_end_in_the_past_and_is_widened_to_whole_slots(eventful, api):
    found = api.get("queues/etl/stats/?since=2029-12-31T23:59:30&until=2030-01-01T00:00:10")
    assert (found["since"], found["until"]) == ("2029-12-31T23:59:00Z", "2030-01-01T00:01:00Z")
    assert ([counts(step) for step in found["results"]], found["changes"]) == ([(0, 0, 0), (1, 0, 1)], [])
    assert counts(total(api, "queues/etl", "window=31d&until=2030-01-01T00:30")) == (1, 0, 1)


def test_a_long_range_counts_each_timing_once_and_none_from_outside_it(rig, api):
    worker = rig.join("w")
    for hours, seconds in ((1, 9), (4, 1), (10 * 24, 2), (10 * 24, 3), (4, 8)):
        rig.jump(hours * 3600), run_for(rig, worker, seconds), rig.jump(5)
    found = api.get("apps/hello/stats/?since=2030-01-01T03:00&until=2030-01-21T07:00")
    measured = [(step["succeeded"], *step["run_time"].values()) for step in found["results"] if step["run_time"]["p50"]]
    assert (found["step_seconds"], measured) == (DAY, [(1, *[about(seconds)] * 3) for seconds in (1, 2, 3)])
    assert found["total"]["run_time"] == {"p50": about(2), "p95": about(3), "p99": about(3)}


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("window=32d", "up to 31 days"),
        ("since=1970-01-01", "up to 31 days"),
        ("window=soon", "window"),
        ("window=1h&since=2029-12-31", "not both"),
        ("since=2031-01-01", "is not before"),
        ("since=2029-12-31&until=2029-12-30", "is not before"),
        ("until=<b>", "is not a time"),
    ],
)
def test_a_bad_range_is_named(clock, api, sign_in, query, message):
    assert message in api.refused(400, "GET", f"queues/default/stats/?{query}")
    page = sign_in("viewer").get(f"/apps/hello/?{query}").text
    assert (message in page, "The last 24 hours are shown instead." in page, "until=<b>" in page) == (True, True, False)


def test_a_member_gets_only_their_own_jobs_of_a_shared_app_and_of_a_re_put(rig, api):
    api.queue("ours"), api.queue("theirs")
    ours, worker = member(api, "kim", ours="viewer"), rig.join("w")
    run_for(rig, worker, 2, queue="ours")
    reput = {"retry.reput": 1, "retry.reput_queues": ["ours"], "retry.reput_patience": 0, "backoff.base": 0}
    rig.submit(reput, queue="theirs"), worker.fail(), rig.submit(queue="theirs")
    rig.jump(9), worker.finish(duration=9), rig.jump(5)
    for path in ("apps/hello", "queues/ours"):
        seen, whole = total(ours, path), total(api, path)
        assert (counts(seen), seen["run_time"]["p99"], whole["run_time"]["p99"]) == ((1, 0, 0), about(2), about(9))
        assert (seen["tasks_waiting"], seen["tasks_running"], seen["wait"]["p99"]) == (0, 0, 0)
        assert whole["tasks_running"] > 0
        page = browser_of("kim").get(f"/{path}/")
        assert (page.context["running"], "theirs" in page.text) == (0, False)


def test_a_token_that_is_held_to_an_app_reads_its_figures_but_no_queue_s(api):
    held = Api("viewer", apps=["hello"])
    assert counts(total(held, "apps/hello")) == (0, 0, 0)
    assert "held to hello" in held.refused(403, "GET", "queues/default/stats/")


def test_only_the_changes_that_bear_on_it_are_marked(rig, api):
    api.queue("etl.daily.big"), api.queue("web")
    api.post("apps/", {"name": "other", "command": ["true"]})
    worker = rig.join("w")
    rig.submit(queue="etl.daily"), worker.finish(), rig.jump(5)
    for scope in ("global", "queue:etl", "queue:etl.daily.big", "queue:web", "app:hello", "app:other"):
        api.set_policy(scope, {"retry.local": 2})
    for name in ("hello", "other"):
        api.patch(f"apps/{name}/", {"description": "New."})
    marked = {
        path: {change["name"] for change in api.get(f"{path}/stats/")["changes"]}
        for path in ("queues/etl.daily", "apps/hello")
    }
    of_both = {"global", "queue:etl", "app:hello", "hello"}
    assert marked == {"queues/etl.daily": of_both | {"queue:etl.daily.big"}, "apps/hello": of_both}


def test_timings_are_written_in_batches_and_pruned_like_the_counts(rig, api):
    worker = rig.join("w")
    with CaptureQueriesContext(connection) as asked:
        for _ in range(3):
            run_for(rig, worker, 1)
    assert not any("trends_timing" in query["sql"] for query in asked)
    rig.jump(5)
    of_then = Timing.objects.filter(slot__lte=rig.now).values_list("span", flat=True)
    kept = [set(of_then.all())]
    for seconds in (4 * 3600, 32 * DAY):
        rig.jump(seconds)
        kept.append(set(of_then.all()))
    assert kept == [{60, 3600, DAY}, {3600, DAY}, set()]


def test_an_upgrade_counts_the_stored_attempts_and_waiting_jobs_by_app(eventful, api):
    api.submit(queue="big")
    of_apps = Activity.objects.filter(of="app").values_list("span", "slot", "name", "job_queue", *COUNTS)
    before = set(of_apps.all())
    Activity.objects.filter(of="app").delete(), JobCount.objects.update(app="")
    import_module("apps.history.migrations.0010_fill_activity_of_apps").fill(apps, None)
    with connection.cursor() as cursor:
        for statement in import_module("apps.jobs.migrations.0013_waiting_by_app").Migration.operations[-1].sql:
            cursor.execute(statement)
    assert (set(of_apps.all()), waiting_tasks()) == (before, {("big", "hello"): 1})
