import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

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
