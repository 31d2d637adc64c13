import pytest

from apps.jobs.models import Event, Job, Submission, Task
from tests.support.client import Api

PARAMETERS = {
    "text": {"type": "string"},
    "count": {"type": "integer", "default": 1, "min": 1, "max": 9},
    "ratio": {"type": "number", "default": 0.5},
    "loud": {"type": "boolean", "default": False},
    "mode": {"type": "choice", "choices": ["fast", "exact"], "default": "fast"},
    "files": {"type": "list", "default": []},
}


@pytest.fixture(autouse=True)
def typed_app(api):
    api.post("apps/", {"name": "typed", "command": ["p", "{{text}}", "{{files}}"], "parameters": PARAMETERS})


def nothing_is_stored():
    return not any(model.objects.exists() for model in (Job, Task, Event, Submission))


def test_a_job_reads_back(api):
    response = api.send(
        "POST", "jobs/", {"app": "hello", "name": "n", "tags": ["x", "x"], "policy": {"backoff.base": "1m"}}
    )
    job = response.json()
    assert (response.status_code, response["Location"]) == (201, f"/api/v1/jobs/{job['id']}/")
    assert job.items() >= {"kind": "single", "state": "pending", "queue": "default", "owner": "admin"}.items()
    assert (job["tags"], job["policy"], job["counts"]["pending"]) == (["x"], {"backoff.base": 60}, 1)
    assert job["created_at"].endswith("Z")


def test_parameters_take_their_type_from_text_and_strings_stay_as_they_are(api):
    typed = {"text": "007", "count": " 3", "ratio": "1e-3", "loud": "Yes", "mode": "EXACT"}
    params = api.job(api.submit(app="typed", params=typed))["params"]
    assert params == {"text": "007", "count": 3, "ratio": 0.001, "loud": True, "mode": "exact", "files": []}


def test_every_fault_is_named_in_one_answer_and_nothing_is_stored(api):
    job = {
        "app": "typed",
        "params": {"count": 10, "ratio": float("nan"), "mdoe": "fast", "files": "a"},
        "policy": {"retry.local": -1, "backoff.base": float("nan"), "retry.reputs": 1},
        "queue": "nope",
        "priority": "high",
        "not_before": "tomorrow",
        "depends_on": [{"job": 12345}],
        "priorty": 1,
    }
    faults = api.faults("POST", "jobs/", job, Idempotency_Key="k")
    assert set(faults) == {
        *("params.text", "params.count", "params.ratio", "params.mdoe", "params.files", "queue", "priority"),
        *(
            "policy.retry.local",
            "policy.backoff.base",
            "policy.retry.reputs",
            "not_before",
            "depends_on.0.job",
            "priorty",
        ),
    }
    assert faults["priorty"] == 'priorty: There is no such field. Did you mean "priority"?'
    assert nothing_is_stored()


def test_an_unknown_app_is_named_beside_the_other_faults(api):
    faults = api.faults("POST", "jobs/", {"app": "helo", "policy": {"retry.local": -1}})
    assert faults["app"] == 'app: There is no app "helo". Did you mean "hello"?'
    assert "policy.retry.local" in faults


@pytest.mark.parametrize("text", ["a\x00b", "\ud800"], ids=["NUL", "half a surrogate pair"])
def test_text_that_postgresql_would_refuse_is_stopped_at_the_door(api, text):
    job = {
        "app": "typed",
        "name": text,
        "tags": [text],
        "params": {"text": text, "files": [text], text: 1},
        "requires": {"labels": {"a": text, text: "a"}},
        "policy": {text: 1},
        text: 1,
    }
    assert len(api.faults("POST", "jobs/", job, Idempotency_Key="k")) == 9
    assert nothing_is_stored()


def test_an_option_in_disguise_and_oversized_parameters_are_refused(api):
    assert "allow_dash" in api.faults("POST", "jobs/", {"app": "typed", "params": {"text": "-rf"}})["params.text"]
    assert "64 KiB" in api.faults("POST", "jobs/", {"app": "typed", "params": {"text": "x" * 66_000}})["params"]


def test_the_same_key_gives_the_same_job_or_a_conflict(api):
    first = api.send("POST", "jobs/", {"app": "hello", "name": "n"}, Idempotency_Key="k")
    api.call("DELETE", "apps/hello/")
    again = api.send("POST", "jobs/", b'{"name":"n",  "app":"hello"}', Idempotency_Key="k")
    assert (first.status_code, again.status_code, again.json()["id"]) == (201, 200, first.json()["id"])
    assert "another body" in api.refused(409, "POST", "jobs/", {"app": "hello"}, Idempotency_Key="k")
    assert Job.objects.count() == 1


def test_keys_are_each_user_s_own(api):
    ids = {caller.post("jobs/", {"app": "hello"}, Idempotency_Key="k")["id"] for caller in (api, Api("submitter"))}
    assert len(ids) == 2


def test_a_refused_submission_does_not_use_up_its_key(api):
    api.patch("queues/default/", {"max_pending": 0})
    api.refused(429, "POST", "jobs/", {"app": "hello"}, Idempotency_Key="k")
    api.patch("queues/default/", {"max_pending": None})
    assert api.send("POST", "jobs/", {"app": "hello"}, Idempotency_Key="k").status_code == 201


def test_bulk_is_all_or_nothing(api):
    jobs = [{"app": "hello"}, {"app": "typed"}, "hello"]
    assert set(api.faults("POST", "jobs/bulk/", {"jobs": jobs})) == {"jobs.1.params.text", "jobs.2"}
    assert "10,000" in api.faults("POST", "jobs/bulk/", {"jobs": [{}] * 10_001})["jobs"]
    assert nothing_is_stored()


def test_bulk_keeps_the_order_and_honours_a_key(api):
    body = {"jobs": [{"app": "hello", "name": str(n)} for n in range(3)]}
    ids = api.post("jobs/bulk/", body, Idempotency_Key="k")["ids"]
    assert [api.job(job)["name"] for job in ids] == ["0", "1", "2"]
    assert api.post("jobs/bulk/", body, Idempotency_Key="k")["ids"] == ids


def test_bulk_does_not_query_for_each_job(api, django_assert_max_num_queries):
    with django_assert_max_num_queries(25):
        api.submit_many(100, tags=["t"], policy={"retry.reput": 1, "retry.reput_queues": ["default"]})
