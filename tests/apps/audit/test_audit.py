import ast
from pathlib import Path

import pytest

import apps
from apps.audit import services as audit
from apps.audit.models import Entry
from tests.support.client import Api


def last(api):
    entry = api.all("audit/")[0]
    return entry["before"], entry["after"], entry["queue"]


def test_no_entry_is_written_without_a_before_or_an_after():
    calls = [
        (f"{path}:{node.lineno}", {keyword.arg for keyword in node.keywords})
        for path in Path(apps.__file__).parent.rglob("*.py")
        if "audit.record(" in (source := path.read_text())
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "audit.record"
    ]
    assert len(calls) > 30
    assert [place for place, given in calls if not given & {"before", "after"}] == []


def test_an_entry_has_only_what_changed_and_the_queue_concerned(rig, api):
    api.queue("ml.train", max_running=10)
    api.patch("queues/ml.train/", {"max_running": 40, "weight": 1})
    assert last(api) == ({"max_running": 10}, {"max_running": 40}, "ml.train")
    api.set_policy("queue:ml", {"retry.local": 1, "retry.reput": 1})
    api.set_policy("queue:ml", {"retry.local": 2})
    assert last(api) == ({"values": {"retry.local": 1}}, {"values": {"retry.local": 2}}, "ml")

    job = api.submit(queue="ml.train", not_before="2030-01-02T00:00:00Z")
    api.patch(f"jobs/{job}/", {"priority": 5})
    assert last(api) == ({"priority": 0}, {"priority": 5}, "ml.train")
    api.post(f"jobs/{job}/run-now/")
    assert last(api) == ({"waits_until": "2030-01-02T00:00:00Z"}, {"waits_until": None}, "ml.train")
    api.post(f"jobs/{job}/cancel/")
    assert last(api) == ({"state": "pending"}, {"state": "cancelled"}, "ml.train")

    steps = [{"name": name, "app": "hello", "queue": "ml.train"} for name in "ab"]
    api.post("workflows/", {"name": "flow", "steps": steps})
    api.post(f"runs/{api.post('workflows/flow/runs/')['id']}/cancel/")
    assert (last(api)[0]["state"], last(api)[1]["state"], last(api)[2]) == ("running", "cancelled", "ml.train")
    api.patch("workflows/flow/", {"steps": [steps[0], steps[1] | {"queue": "ml"}]})
    assert last(api) == ({"steps": {"b": {"queue": "ml.train"}}}, {"steps": {"b": {"queue": "ml"}}}, "ml")


def test_what_spans_two_teams_queues_is_filed_under_neither(api):
    api.queue("ml")
    api.queue("etl")
    api.post("schedules/", {"name": "nightly", "cron": "@daily", "job": {"app": "hello", "queue": "ml"}})
    assert last(api)[2] == "ml"
    api.patch("schedules/nightly/", {"job": {"app": "hello", "queue": "etl"}})
    assert last(api) == ({"job": {"queue": "ml"}}, {"job": {"queue": "etl"}}, "")
    for queues, filed in ((["ml"], "ml"), (["ml", "etl"], "")):
        for queue in queues:
            api.submit(queue=queue)
        api.post("jobs/actions/", {"action": "cancel", "filter": {"state": "pending"}})
        assert (last(api)[1]["matched"], last(api)[2]) == (len(queues), filed)


def test_a_token_s_limits_are_recorded_and_no_secret_is(clock, api, sign_in):
    held = Api("submitter", user="ci", apps=["hello"], expires="1d", name="deploys")
    limits = {"name": "deploys", "role": "submitter", "apps": ["hello"], "expires_at": "2030-01-02T00:00:00Z"}
    assert last(api) == (None, limits | {"hint": held.token[:10]}, "")
    api.patch("apps/hello/", {"env": {"KEY": "s3cret-1", "SAME": "s3cret"}})
    api.patch("apps/hello/", {"env": {"KEY": "s3cret-2", "SAME": "s3cret"}})
    assert [side["env"] for side in last(api)[:2]] == [{"KEY": "(hidden)"}, {"KEY": "(hidden, new)"}]
    hook = api.post("webhooks/", {"url": "http://me:s3cret@127.0.0.1:9/s3cret"})
    api.patch(f"webhooks/{hook['id']}/", {"url": "http://127.0.0.1:9/?key=s3cret"})
    api.call("DELETE", f"webhooks/{hook['id']}/")
    api.post("jobs/run/", {"command": ["curl", "--user", "me:s3cret"]})
    api.post("users/", {"name": "kim", "password": "s3cret enough"})
    everything = str(list(Entry.objects.values())) + sign_in("admin").get("/audit/").text
    assert [secret for secret in ("s3cret", held.token, hook["secret"], "md5$") if secret in everything] == []


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        (
            {"params": [{"db_password": "x", "pass_env": ["A"]}]},
            {"params": [{"db_password": "(hidden)", "pass_env": ["A"]}]},
        ),
        ({"url": audit.Secret("x"), "token": None}, {"url": "(hidden)", "token": None}),
        ({"a\0": "\ud800"}, {"a\ufffd": "\ufffd"}),
        ({"long": "x" * 9000}, {"long": f'"{"x" * 7999}... (9,002 characters in all)'}),
    ],
)
def test_what_is_stored_is_safe_and_bounded(db, given, stored):
    audit.record(None, "thing.make", "thing", after=given)
    assert Entry.objects.get().after == stored


def test_the_page_shows_changes_as_text_and_older_entries_by_their_details(api, sign_in):
    Entry.objects.create(user="kim", action="queue.change", target="queue:old", details="from an earlier release")
    api.patch("apps/hello/", {"description": "<b>one</b>"})
    api.patch("apps/hello/", {"description": "two"})
    page = sign_in("viewer").get("/audit/").text
    assert "<del>&lt;b&gt;one&lt;/b&gt;</del> → <ins>two</ins>" in page
    assert "from an earlier release" in page


def test_a_member_does_not_read_what_an_earlier_user_of_that_name_did(api):
    Api("operator", user="kim").queue("private")
    api.call("DELETE", "users/kim/")
    assert Api("member", user="kim").all("audit/") == []
