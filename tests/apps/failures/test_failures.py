import pytest

from apps.jobs.models import Job
from controlplane.core.outcomes import Outcome
from tests.support.client import Api

AT_ONCE = {"backoff.base": 0}
LINES = [
    "2030-01-01T10:{minute:02}:07Z request {n:08x} to db-{minute} timed out",
    "No such file: '/data/{n}/part-{minute}.csv'",
    "ValueError: row {n} has {minute} columns",
]


def fail_all(rig, worker):
    reports = []
    for number, job in zip(list(worker.holds), worker.jobs, strict=True):
        text = f"step {job}\n{LINES[job % 3].format(n=job * 7919, minute=job % 60)}\n".encode()
        worker.ship(number, 0, text, "stderr")
        reports.append(worker.report(outcome=Outcome.EXIT, exit_code=1, stderr_size=len(text)))
    worker.send(*reports)
    rig.run()


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("apps.jobs.services.bulk_actions._BATCH", 50)


def test_three_causes_make_three_groups_and_retrying_one_reruns_only_its_jobs(rig, api):
    jobs = api.submit_many(180)
    worker = rig.join("w", slots=180)
    fail_all(rig, worker)
    causes = {cause["line"]: cause for cause in api.all("failures/")}
    assert {
        line: (cause["count"], sum(cause["trend"]), cause["workers"]) for line, cause in causes.items()
    } == dict.fromkeys(
        ["<n> request <n> to <n> timed out", "No such file: '<path>'", "ValueError: row <n> has <n> columns"],
        (60, 60, [{"name": "w", "count": 60}]),
    )
    started = api.post(f"failures/{causes['ValueError: row <n> has <n> columns']['id']}/retry/")
    rig.run()
    assert sorted(worker.jobs) == [job for job in jobs if job % 3 == 2]
    progress = api.get(f"jobs/actions/{started['id']}/")
    assert (started["finished_at"], progress["matched"], progress["done"]) == (None, 60, 60)


def test_a_job_is_retried_only_for_the_cause_that_ended_it(rig, api):
    worker = rig.join("w")
    rig.submit({"retry.local": 1} | AT_ONCE)
    worker.fail_saying("first"), worker.fail_saying("last")
    retried = {cause["line"]: api.post(f"failures/{cause['id']}/retry/")["done"] for cause in api.all("failures/")}
    assert retried == {"first": 0, "last": 1}


def test_a_failure_is_sorted_when_its_log_has_come(rig, api):
    worker = rig.join("w")
    rig.submit()
    worker.fail(stderr_size=4)
    assert api.all("failures/") == []
    worker.ship(1, 0, b"late", "stderr"), rig.run()
    assert [cause["sample"]["line"] for cause in api.all("failures/")] == ["late"]


@pytest.mark.parametrize(
    ("query", "count"), [("", 1), ("window=1h", 0), ("app=other", 0), ("queue=default&worker=w", 1)]
)
def test_the_list_is_filtered(rig, api, clock, query, count):
    worker = rig.join("w")
    rig.submit(), worker.fail()
    clock.shift(7200)
    assert len(api.all(f"failures/?{query}")) == count
    assert Api("viewer", apps=["other"]).all(f"failures/?{query}") == []


def test_a_drafted_rule_decides_the_next_such_failure(rig, api):
    worker = rig.join("w")
    rig.submit({"retry.local": 1} | AT_ONCE)
    worker.fail_saying("db-7 (primary) is busy"), worker.finish()
    rule = api.get(f"failures/{api.all('failures/')[0]['id']}/")["rule"]
    api.set_policy("app:hello", {"retry.rules": [rule]})
    job = rig.submit()
    worker.fail_saying("db-12 (primary) is busy")
    assert api.attempts(job)[0]["decision"]["action"] == "retry_free"


def test_exceptions_from_one_place_are_told_apart_by_the_codes_in_their_messages(rig, api):
    worker = rig.join("w")

    def throw(message):
        job = rig.submit()
        worker.ship(worker.number(), 0, f"Traceback:\n  line 404\nrequests.HTTPError: {message}\n".encode(), "stderr")
        worker.throw("requests.HTTPError", message=message, place="a.py:3 in f")
        return api.attempts(job)[0]["decision"]["rule"]

    for message in ("404 Client Error for /a", "404 Client Error for /b", "503 Server Error for /a"):
        throw(message)
    causes = api.all("failures/")
    assert [(cause["line"], cause["count"]) for cause in causes] == [
        ("HTTPError at a.py:3 in f (404)", 2),
        ("HTTPError at a.py:3 in f (503)", 1),
    ]
    api.set_policy("app:hello", {"retry.rules": [api.get(f"failures/{causes[0]['id']}/")["rule"]]})
    assert [throw("404 Client Error for /c"), throw("503 Server Error for /c")] == ["HTTPError 404", None]


def test_statistics_say_which_retries_helped_and_where(rig, api):
    rig.join("a"), rig.join("b")
    for runs_needed in (1, 2, 3, 99):
        job = rig.submit({"retry.local": 1, "retry.reput": 1} | AT_ONCE)
        for run in range(1, min(runs_needed, 4) + 1):
            rig.advance(2)
            rig.holder(job).finish(duration=2) if run == runs_needed else rig.holder(job).fail(duration=2)
    found = api.get("failures/retries/?app=hello")
    rows = [(*row["in_place"].values(), *row["elsewhere"].values()) for row in found["retries"]]
    assert (rows, found["wasted_run_time"]) == ([(3, 1, 0, 0), (0, 0, 2, 1), (1, 0, 0, 0)], 6)


def test_a_bulk_action_leaves_later_jobs_and_those_of_others_alone(rig, api):
    submitter = Api("submitter")
    own, _ = submitter.submit_many(60), api.submit()
    submitter.post("jobs/actions/", {"action": "cancel", "filter": {"state": ["pending"]}})
    submitter.submit()
    rig.run()
    assert list(Job.objects.filter(state="cancelled").order_by("id").values_list("id", flat=True)) == own


@pytest.mark.parametrize(("filters", "advice"), [({"queu": "a"}, 'Did you mean "queue"'), ({"tag": []}, "is empty")])
def test_a_doubtful_filter_acts_on_nothing(api, filters, advice):
    assert advice in api.refused(400, "POST", "jobs/actions/", {"action": "cancel", "filter": filters})
