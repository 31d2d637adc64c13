"""Concurrency keys, on the real scheduler."""

import base64
import json

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.jobs.models import Job, KeyNotice
from controlplane.core.outcomes import Outcome
from tests.support.projects import ADD, job_from, join_celery
from tests.support.runs import Runs, step

KEY = {"key": "k"}
TEMPLATE = {"key": "customer-{{customer}}", "limit": 1}


@pytest.fixture
def worker(rig):
    return rig.join("w", slots=8)


def keyed(rig, limit=1, key="k", **fields):
    return rig.submit(concurrency={"key": key, "limit": limit}, **fields)


def test_jobs_of_a_key_take_turns_by_priority_and_then_in_order(rig, api, worker):
    first, plain, late, urgent = keyed(rig), keyed(rig), keyed(rig), keyed(rig, priority=5)
    others = [keyed(rig, key="other"), rig.submit()]
    assert worker.jobs == [first, *others]
    assert api.reason(plain) == (
        "concurrency_key",
        f'Waiting for the key "k", which job {first} holds. The limit is 1.',
    )
    assert [job["id"] for job in api.all("jobs/?reason=concurrency_key&key=k")] == [urgent, late, plain]
    assert "does not skip" in api.refused(409, "POST", f"jobs/{plain}/run-now/")
    api.patch(f"jobs/{late}/", {"priority": 1})
    for ending, following in ((first, urgent), (urgent, late), (late, plain)):
        rig.restart_scheduler(), worker.finish(ending)
        assert worker.jobs == [*others, following]
    worker.finish(plain)
    assert not Job.objects.filter(concurrency_key="k", key_claim__isnull=False)
    assert not KeyNotice.objects.exists()


def test_a_holder_that_has_not_started_gives_way(rig, api):
    low, high = keyed(rig, group={"size": 2}, policy={"group.allocation_timeout": 10}), keyed(rig, priority=1)
    assert [api.job(job)["holds_key"] for job in (low, high)] == [False, True]
    rig.advance(20)
    worker = rig.join("w", slots=4)
    assert worker.jobs == [high]
    worker.finish()
    assert worker.jobs == [low, low]


def test_each_top_level_queue_has_its_own_keys(rig, api, worker):
    api.queue("ml.a"), api.queue("ml.b"), api.queue("etl")
    first, _, elsewhere = (keyed(rig, queue=queue) for queue in ("ml.a", "ml.b", "etl"))
    assert worker.jobs == [first, elsewhere]


def test_the_lowest_limit_among_a_job_and_the_holders_counts(rig, api, worker):
    *wide, narrow, last = (keyed(rig, limit) for limit in (3, 3, 1, 3))
    assert worker.jobs == wide
    assert f"jobs {wide[0]} and {wide[1]} hold" in api.reason(narrow)[1]
    assert f"behind job {narrow}, whose limit is 1" in api.reason(last)[1]
    worker.finish(), worker.finish()
    assert (worker.jobs, "1, set by a holder" in api.reason(last)[1]) == ([narrow], True)


def test_a_waiter_that_leaves_lets_those_behind_it_through(rig, api, worker):
    holder, narrow, last = (keyed(rig, limit) for limit in (2, 1, 2))
    api.post(f"jobs/{narrow}/cancel/"), rig.run()
    assert worker.jobs == [holder, last]


def test_a_key_is_held_in_backoff_and_until_the_programs_have_stopped(rig, api, worker):
    holder, waiter = keyed(rig, policy={"retry.local": 1, "backoff.base": 4, "backoff.jitter": "none"}), keyed(rig)
    worker.fail()
    assert (api.state(holder), worker.jobs) == ("backoff", [])
    rig.advance(10)
    for verb in ("cancel", "retry", "cancel"):
        api.post(f"jobs/{holder}/{verb}/"), rig.run()
        assert worker.jobs == [holder]
    worker.finish(outcome=Outcome.CANCELLED)
    api.post(f"jobs/{holder}/retry/"), rig.run()
    assert (worker.jobs, api.reason(holder)[0]) == ([waiter], "concurrency_key")


def test_attempts_are_exclusive_so_that_a_lost_one_is_over_before_the_next(rig, api, worker):
    lost, waiter = keyed(rig, policy={"retry.lost": 0}), keyed(rig, policy={"attempt.exclusive": False})
    assert [each.terms.exclusive for each in worker.holds.values()] == [True]
    worker.is_beating, other = False, rig.join("other")
    rig.advance(60)
    assert (api.state(lost), other.jobs) == ("failed", [waiter])
    assert [each.terms.exclusive for each in other.holds.values()] == [False]


def test_only_holders_are_sent_ahead(rig, api):
    worker = rig.join("w", takes_ahead=True)
    for _ in range(8):
        rig.submit(), worker.finish()
    jobs = api.submit_many(5, concurrency=KEY | {"limit": 2})
    rig.run()
    worker.finish(jobs[1], Outcome.STOPPED, duration=None)  # handed back
    assert set(worker.jobs) <= set(jobs[:2])
    assert [api.job(job)["holds_key"] for job in jobs] == [True, True, False, False, False]


def test_it_asks_only_after_its_dependencies_and_start_time(rig, api, worker):
    parent = rig.submit()
    child, later = keyed(rig, depends_on=[{"job": parent}]), keyed(rig, not_before="2031-01-01T00:00Z")
    free = keyed(rig)
    api.post(f"jobs/{later}/run-now/"), worker.finish(parent)
    assert (worker.jobs, api.reason(later)[0]) == ([free], "concurrency_key")
    worker.finish(), worker.finish(child)
    assert worker.jobs == [later]


@pytest.mark.parametrize("shape", [{"array": {"size": 3}}, {"service": {"replicas": 3}}, {"group": {"size": 3}}])
def test_a_job_of_many_tasks_holds_one_place_also_after_a_retry(rig, api, worker, shape):
    _, many, last = keyed(rig), keyed(rig, **shape), keyed(rig)
    worker.finish()
    assert worker.jobs == [many] * 3
    api.post(f"jobs/{many}/cancel/")
    for _ in range(3):
        assert last not in worker.jobs
        worker.finish(many, Outcome.CANCELLED)
    api.post(f"jobs/{many}/retry/"), rig.run()
    assert (worker.jobs, api.reason(many)[0]) == ([last], "concurrency_key")
    worker.finish()
    assert worker.jobs == [many] * 3


def test_many_are_granted_in_batches_and_waiters_cost_a_pass_nothing(rig, api):
    api.submit_many(450, concurrency={"key": "wide", "limit": 250})
    api.post("jobs/bulk/", {"jobs": [{"app": "hello", "concurrency": {"key": n}} for n in range(350)]})
    rig.run()
    assert Job.objects.filter(holds_key=True).count() == 600
    with CaptureQueriesContext(connection) as queries:
        rig.one_pass()
    assert not [query for query in queries if "wanted(claim)" in query["sql"]]


@pytest.mark.parametrize(
    ("given", "field"),
    [
        ({}, "key"),
        *(({"key": key}, "key") for key in (" ", "x" * 201, "a\nb", ["a"])),
        *((KEY | {"limit": limit}, "limit") for limit in (0, 1001, None)),
    ],
)
def test_a_bad_key_is_refused(api, given, field):
    for method, path, app in (("POST", "jobs/", {"app": "hello"}), ("PATCH", "apps/hello/", {})):
        assert list(api.faults(method, path, app | {"concurrency": given})) == [f"concurrency.{field}"]


def test_an_app_makes_the_key_of_a_jobs_parameters(rig, api):
    app = {"name": "sync", "command": ["true"], "parameters": {"customer": {"type": "string"}}}
    typo = api.faults("POST", "apps/", app | {"concurrency": {"key": "{{custmer}}"}})
    assert 'Did you mean "customer"' in typo["concurrency.key"]
    api.post("configuration/", {"apps": [app | {"concurrency": {"key": TEMPLATE["key"]}}]})
    assert api.get("configuration/")["apps"][1]["concurrency"] == TEMPLATE
    job = {"app": "sync", "params": {"customer": "{{x}}"}}
    assert api.post("jobs/", job)["concurrency"] == {"key": "customer-{{x}}", "limit": 1}
    assert api.post("jobs/", job | {"concurrency": KEY})["concurrency"] == KEY | {"limit": 1}
    assert list(api.faults("POST", "jobs/", job | {"params": {"customer": "x" * 200}})) == ["params.customer"]
    by_item = job | {"array": {"items": [{}, {"customer": "b"}]}}
    assert list(api.faults("POST", "jobs/", by_item)) == ["array.items.1.customer"]


def test_schedules_and_steps_take_keys(rig, api):
    runs = Runs(rig)
    api.patch("apps/any/", {"concurrency": TEMPLATE})
    by_item = {"name": "bad", "steps": [step("a", each=[1, 2], params={"customer": "{{item}}"})]}
    assert list(api.faults("POST", "workflows/", by_item)) == ["steps.0.params.customer"]
    steps = [step("a", params={"customer": "{{params.n}}"}), step("b", concurrency={"key": "customer-{{params.n}}"})]
    runs.start(steps, n=17)
    job = {"app": "hello", "concurrency": {"key": "customer-17"}}
    api.post("schedules/", {"name": "s", "cron": "* * * * *", "job": job})
    rig.advance(61)
    assert len(runs.worker.jobs) == 1
    assert len(api.all("jobs/?reason=concurrency_key&key=customer-17")) == 2


def test_a_celery_message_gets_its_key_from_its_json_arguments(rig, api):
    def sent(*args, content_type="application/json", **kwargs):
        body = base64.b64encode(json.dumps([args, kwargs, {}]).encode()).decode()
        return job_from(worker, envelope=json.dumps({"content_type": content_type, "body": body}))

    worker = join_celery(rig, slots=8)
    earlier = sent(3)
    api.patch(f"apps/{ADD}/", {"concurrency": {"key": (template := "c-{{kwargs.customer|args.0}}")}})
    uuid = {"__type__": "uuid", "__value__": {"hex": "0" * 32}}
    jobs = [sent(17), sent(customer=17), sent(uuid), sent(), sent(1, content_type="application/x-python-serialize")]
    keys = ["c-17", "c-17", "c-00000000-0000-0000-0000-000000000000", template, template]
    assert [api.job(job)["concurrency"]["key"] for job in jobs] == keys
    assert "not JSON" in api.events(jobs[4], "warning")[0]["message"]
    assert worker.jobs == [earlier, jobs[0], jobs[2], jobs[3]]
    worker.fail(earlier)
    assert api.post(f"jobs/{earlier}/retry/", {"latest": True})["concurrency"]["key"] == "c-3"


@pytest.mark.parametrize("shape", [{}, {"array": {"size": 2}}, {"service": {"replicas": 2}}, {"group": {"size": 2}}])
def test_a_key_from_the_app_follows_a_move_to_the_latest_version(rig, api, worker, shape):
    holder, moved = keyed(rig), api.submit(**shape)
    api.patch("apps/hello/", {"concurrency": KEY})
    api.post(f"jobs/{moved}/use-latest/"), rig.run()
    assert (worker.jobs, api.reason(moved)[0]) == ([holder], "concurrency_key")
    api.patch("apps/hello/", {"concurrency": None})
    api.post(f"jobs/{moved}/use-latest/"), rig.run()
    assert worker.jobs == [holder, *[moved] * (2 if shape else 1)]
    api.post(f"jobs/{moved}/cancel/")
    while moved in worker.jobs:
        worker.finish(moved, Outcome.CANCELLED)
    api.patch("apps/hello/", {"concurrency": KEY})
    api.post(f"jobs/{moved}/retry/", {"latest": True}), rig.run()
    assert worker.jobs == [holder]
    worker.finish()
    assert worker.jobs == [moved] * (2 if shape else 1)
