import pytest

from apps.jobs.models import Job
from tests.support.questions import confirm

APP = {
    "name": "full",
    "command": ["sh", "-c", 'echo "$1"\nexit 0', "it's", "{{text}}", "{{more}}"],
    "parameters": {
        "text": {"type": "string", "default": "", "allow_dash": True, "description": "Any."},
        "more": {"type": "list", "default": ["a b", 1]},
        "mode": {"type": "choice", "choices": ["a, b", "c"]},
        "count": {"type": "integer", "default": 0, "min": 0},
        "loud": {"type": "boolean", "default": True},
        "word": {"type": "object", "default": "5"},
        "nothing": {"type": "object", "default": None},
    },
    "env": {"A": "x y=z", "B": ""},
    "pass_env": ["KEY"],
    "concurrency": {"key": "{{mode}} {{count}}", "limit": 2},
    "ready": {"output": "^up "},
    "requires": {"labels": {"gpu": "a 100"}, "cpus": 0.5, "memory": 1001},
}


def as_shown(form):
    return {field.name: field.value() or "" for field in form}


def test_an_object_is_typed_as_json(api, sign_in):
    api.post("apps/", APP)
    browser = sign_in("submitter")
    typed = as_shown(browser.get("/apps/full/submit/").context["form"]) | {"params.mode": "c"}
    refused = browser.post("/apps/full/submit/", typed | {"params.word": "{a: 1}"})
    assert "double quotes" in refused.context["form"].errors["params.word"][0]
    browser.post("/apps/full/submit/", typed | {"params.word": "null", "params.nothing": '{"a": [1.5]}'})
    assert Job.objects.get().params.items() >= {"word": None, "nothing": {"a": [1.5]}}.items()


def test_a_submission_names_its_faults_and_a_second_click_makes_no_second_job(api, sign_in):
    api.post("apps/", APP)
    browser = sign_in("submitter")
    typed = as_shown(browser.get("/apps/full/submit/").context["form"]) | {"params.mode": "c", "kind": "array"}
    refused = browser.post("/apps/full/submit/", typed | {"params.count": "-1", "policy": "retry.locl=1"})
    assert set(refused.context["form"].errors) == {"params.count", "policy", "size"}
    assert len({browser.post("/apps/full/submit/", typed | {"size": "3"})["Location"] for _ in range(2)}) == 1
    [job] = api.all("jobs/")
    objects = {"word": "5", "nothing": None}
    assert job["params"] == {"text": "", "more": ["a b", 1], "mode": "c", "count": 0, "loud": True} | objects


def test_a_queue_is_made_changed_and_deleted_and_each_is_audited(api, sign_in):
    browser, typed = sign_in("operator"), {"name": "etl", "state": "open", "ordering": "fair"}
    assert "is not a rate" in browser.post("/queues/new/", typed | {"rate_limit": "fast"}).text
    browser.post("/queues/new/", typed | {"max_running": "3"})
    browser.post("/queues/etl/edit/", typed | {"weight": "2"})
    assert [api.get("queues/etl/")[field] for field in ("weight", "max_running")] == [2, None]
    confirm(browser, "/queues/etl/delete/")
    done = [entry["action"] for entry in api.all("audit/") if entry["user"] == "operator-person"]
    assert done == ["queue.delete", "queue.change", "queue.make"]


def test_a_person_makes_and_revokes_only_their_own_tokens_up_to_their_role(api, sign_in):
    browser = sign_in("submitter")
    assert not browser.post("/tokens/", {"role": "admin"}).context["secret"]
    made = browser.post("/tokens/", {"user": "admin", "role": "viewer"}).context
    [token], header = made["tokens"], f"Bearer {made['secret']}"
    assert (token.user.username, api.send("GET", "jobs/", Authorization=header).status_code) == (
        "submitter-person",
        200,
    )
    assert made["secret"] not in browser.get("/tokens/").text + browser.get("/audit/").text
    assert browser.post(f"/tokens/{token.pk - 1}/revoke/").status_code == 404
    confirm(browser, f"/tokens/{token.pk}/revoke/")
    api.refused(401, "GET", "jobs/", Authorization=header)


def test_acting_on_all_matching_jobs_asks_first_and_shows_progress(rig, api, sign_in, monkeypatch):
    monkeypatch.setattr("apps.jobs.services.bulk_actions._BATCH", 2)
    api.submit_many(5, name="nightly"), api.submit(name="other")
    browser, path, asked = sign_in("operator"), "/jobs/actions/?q=night", {"action": "cancel", "scope": "matching"}
    assert "Cancel 5 jobs?" in browser.post(path, asked).text
    assert 'max="5" value="2"' in confirm(browser, path, asked).text
    rig.run()
    assert set(Job.objects.values_list("name", "state")) == {("nightly", "cancelled"), ("other", "pending")}


@pytest.mark.parametrize("path", ["/", "/jobs/", "/failures/", "/queues/", "/workers/", "/apps/", "/apps/hello/edit/"])
def test_a_viewer_is_offered_no_control_that_changes_anything(rig, sign_in, path):
    worker = rig.join("w")
    rig.submit(), worker.fail()
    main = sign_in("viewer").get(path).text.partition("<main")[2].partition("<template>")[0]
    assert main.count("<button") == main.count("<button>Filter") + main.count("<button>Search")
    assert [link for link in ("/new/", "/submit/") if link in main] == []


@pytest.mark.parametrize("kind", ["celery_task", "django_task"])
def test_a_task_app_is_saved_unchanged_and_submitted_from_its_form(api, sign_in, kind):
    app = {"name": "add", kind: " odd name ", "description": "Adds.\n\n    Twice.\n", "env": {"A": "b"}}
    before, browser = api.post("apps/", app), sign_in("admin")
    assert browser.post("/apps/add/edit/", as_shown(browser.get("/apps/add/edit/").context["form"])).status_code == 302
    assert api.get("apps/add/") == before

    typed = {"key": "k", "params.args": '[1, "two"]', "params.kwargs": "[]"}
    assert "is not an object" in browser.post("/apps/add/submit/", typed).context["form"].errors["params.kwargs"][0]
    page = browser.post("/apps/add/submit/", typed | {"params.kwargs": '{"by": 3}'}, follow=True)
    assert page.context["command"] == " odd name (1, 'two', by=3)"
    assert "(1, &#x27;two&#x27;, by=3)" in browser.get("/jobs/").text


def test_a_concurrency_key_is_typed_and_carried_to_run_again(api, sign_in):
    browser = sign_in("submitter")
    typed = as_shown(browser.get("/apps/hello/submit/").context["form"]) | {"concurrency_limit": "2"}
    assert "needs a key" in browser.post("/apps/hello/submit/", typed).context["form"].errors["concurrency_key"][0]
    page = browser.post("/apps/hello/submit/", typed | {"concurrency_key": "<b> & c"}, follow=True)
    assert "?key=%3Cb%3E%20%26%20c" in page.text
    again = as_shown(browser.get(f"/apps/hello/submit/?from={Job.objects.get().pk}").context["form"])
    assert (again["concurrency_key"], again["concurrency_limit"]) == ("<b> & c", 2)
