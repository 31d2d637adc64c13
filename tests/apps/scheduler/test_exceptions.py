import math

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.failures.models import Cause
from controlplane.core.outcomes import Outcome, Raised
from controlplane.core.parsing.units import LONGEST

TRACEBACK = 'Traceback (most recent call last):\n  File "imaging/jobs.py", line 42, in resize\nValueError: bad size\n'
LATER = {"retry.local": 1, "backoff.base": "1h", "backoff.jitter": "none"}


def test_an_exception_is_stored_and_told(rig, api):
    worker, job = rig.join("w"), rig.submit()
    worker.throw("ValueError", message="bad size", traceback=TRACEBACK, place="imaging/jobs.py:42 in resize")
    [attempt] = api.attempts(job)
    assert attempt == api.get(f"attempts/{attempt['id']}/")
    assert (attempt["outcome"], attempt["exception"]) == (
        "exception",
        {"class": "ValueError", "message": "bad size", "traceback": TRACEBACK, "place": "imaging/jobs.py:42 in resize"},
    )
    assert api.reason(job)[1] == "Attempt 1 on w: raised ValueError: bad size. Gave up: the policy allows no retries."


@pytest.mark.parametrize(
    ("message", "told"),
    [
        ("", "raised Timeout."),
        ("Too slow.", "raised Timeout: Too slow."),
        ("\n2 errors\nfirst\nsecond", "raised Timeout: 2 errors…"),
        ("x" * 5000, f"raised Timeout: {'x' * 200}…"),
        ("a\0b", "raised Timeout: a\ufffdb."),
    ],
)
def test_a_sentence_holds_the_start_of_the_message(rig, api, message, told):
    worker, job = rig.join("w"), rig.submit(LATER)
    worker.throw("requests.exceptions.Timeout", message=message)
    assert api.events(job)[-1]["message"].startswith(f"Attempt 1 on w: {told} Retry 1 of 1")


def test_tracebacks_are_read_only_where_they_are_shown(rig, api):
    worker, job = rig.join("w", slots=3), rig.submit(LATER, array={"size": 3})
    with CaptureQueriesContext(connection) as queries:
        for _ in range(3):
            worker.throw("ValueError", traceback=TRACEBACK)
        api.set_policy("global", {"backoff.max": "1m"})
        rig.advance(5)
        api.all("jobs/"), api.job(job), api.all("failures/")
    assert not [query for query in queries if query["sql"].startswith("SELECT") and '"traceback"' in query["sql"]]
    with CaptureQueriesContext(connection) as queries:
        assert [attempt["exception"]["traceback"] for attempt in api.attempts(job)] == [TRACEBACK] * 3
    assert sum('"traceback"' in query["sql"] for query in queries) == 1


def test_a_new_rule_is_previewed_and_then_reaches_the_retries_that_wait(rig, api):
    worker = rig.join("w")
    jobs = [rig.submit(LATER) for _ in range(3)]
    worker.throw("requests.exceptions.ReadTimeout", "requests.exceptions.Timeout", "OSError")
    worker.throw("ValueError")
    worker.throw("mulligan.Retry", action="retry", after=30)
    values = {"retry.rules": [{"exceptions": ["requests.Timeout", "Retry"], "action": "fail"}]}
    preview = api.post("policies/global/preview/", {"values": values})
    assert (preview["now"]["tasks_failing"], preview["history"]["decisions_changed"]) == (2, 2)
    api.set_policy("global", values), rig.run()
    assert [api.state(job) for job in jobs] == ["failed", "backoff", "failed"]


def test_retry_waits_as_long_as_it_asks_whatever_the_backoff_becomes(rig, api):
    worker, job = rig.join("w"), rig.submit()
    worker.throw("mulligan.Retry", action="retry", after=30)
    api.set_policy("global", {"backoff.max": "1s"})
    rig.advance(29)
    assert (worker.jobs, api.reason(job)[1].startswith("The code asked for a retry.")) == ([], True)
    rig.advance(1)
    assert worker.jobs == [job]


@pytest.mark.parametrize(("after", "delay"), [(-5, 0), (math.nan, 7200), (math.inf, LONGEST)])
def test_a_wait_that_cannot_be_is_brought_within_bounds(rig, api, after, delay):
    worker, job = rig.join("w"), rig.submit(LATER | {"backoff.max": None})
    worker.throw("mulligan.Retry", action="retry", after=after)
    assert api.attempts(job)[0]["decision"]["delay"] == delay


@pytest.mark.parametrize("fields", [{"action": "fail"}, {}])
def test_fail_or_a_rule_for_its_exception_ends_a_group_that_has_restarts_left(rig, api, fields):
    rules = [{"action": "retry_free"}, {"exceptions": ["LookupError"], "action": "fail"}]
    worker = rig.join("w", slots=2)
    job = rig.submit({"group.restarts": 3, "retry.rules": [] if fields else rules}, group={"size": 2})
    worker.throw("KeyError", "LookupError", **fields)
    assert (api.reason(job)[0], api.reason(job)[1].endswith("The whole group fails.")) == ("rule", True)


@pytest.mark.parametrize(("ready_after", "then"), [(0, "fail_job"), (None, "replace")])
def test_retry_restarts_a_group_until_the_free_reruns_are_used(rig, api, ready_after, then):
    worker, job = rig.join("w", slots=2), rig.submit({"retry.free": 1}, group={"size": 2})
    worker.throw("mulligan.Retry", action="retry", after=20, ready_after=ready_after)
    worker.finish(outcome=Outcome.STOPPED)
    rig.advance(19)
    assert not worker.holds
    rig.advance(1)
    assert (worker.indexes, api.job(job)["group"]["restarts"]) == ([0, 1], 0)
    worker.throw("mulligan.Retry", action="retry", after=20, ready_after=ready_after)
    assert api.events(job)[-1]["message"].count("Free restarts are used (1 of 1).") == 1
    assert {a["decision"]["action"] for a in api.attempts(job) if a["decision"]} == {"restart_group", then}


def test_causes_group_by_class_and_place_need_no_log_and_draft_a_rule(rig, api):
    worker, jobs = rig.join("w"), api.submit_many(4)
    rig.run()
    for path, line, message in (("a.Full", 1, "x"), ("a.Full", 2, "x"), ("b.Full", 1, "x"), ("a.Full", 1, "other")):
        raised = Raised([path], message, place=f"a.py:{line} in f")
        worker.finish(outcome=Outcome.EXCEPTION, exception=raised, stderr_size=500)
        rig.advance(1)
    first, *others = api.all("failures/")
    assert [cause["count"] for cause in (first, *others)] == [2, 1, 1]
    assert first["exception"] == {"class": "a.Full", "place": "a.py:1 in f", "message": "other"}
    assert (first["line"], first["sample"]["line"]) == ("Full at a.py:1 in f", "Full: other")
    assert [job["id"] for job in api.all(f"jobs/?cause={first['id']}")] == [jobs[3], jobs[0]]
    rule = api.get(f"failures/{first['id']}/")["rule"]
    assert rule == {"name": "Full", "exceptions": ["a.Full"], "action": "fail"}


def test_the_cause_of_a_program_s_failure_keeps_the_digest_that_0_1_0_gave_it(rig):
    worker = rig.join("w")
    rig.submit()
    worker.fail_saying("row 7 is bad")
    rig.advance(1)
    assert Cause.objects.get().digest == "f5400525970f39ac53c9af7282e86834"


@pytest.mark.parametrize(
    ("name", "found"),
    [("Timeout", [1, 0]), ("requests.Timeout", [0]), ("IOError,KeyError", [2]), ("Exception", []), ("x.Timeout", [])],
)
def test_jobs_are_found_by_the_class_that_they_raised(rig, api, name, found):
    worker, jobs = rig.join("w"), api.submit_many(4)
    rig.run()
    for path in ("requests.exceptions.Timeout", "gevent.Timeout", "OSError"):
        worker.throw(path)
    assert [jobs.index(job["id"]) for job in api.all(f"jobs/?exception={name}")] == found
